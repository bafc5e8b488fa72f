// Prints the loop IR's scalar expressions and stores as statements.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/backends/cuda/writer.h"
#include "ir/loop/program.h"

namespace ingot::cuda {

/// The widest access.
inline constexpr int64_t kPackBytes = 16;

/// One name or literal for each lane.
using Values = std::vector<std::string>;

/// Values for a nest's axes. One thread handles `lanes` neighbours along `laneAxis` at once.
struct Point {
  Shape axes;
  Shape values;
  int64_t lanes = 1;
  Sym laneAxis;
  /// For each lane.
  Values reduced;

  Point with(std::span<const Sym> moreAxes, const Shape& moreValues, int64_t lanesOfLast = 1) const;
  Point with(const Sym& axis, const Sym& value) const { return with({&axis, 1}, {value}); }
  Sym at(const Sym& index, int64_t lane) const;
};

/// The most lanes along `axis`, up to `most`, with which some access of `roots` moves as a pack.
int64_t lanesAlong(const Sym& axis, std::span<const loop::Expr> roots, int64_t most = 8);
/// Whether more of the accesses are consecutive along `a` than along `b`.
bool prefers(const Sym& a, const Sym& b, std::span<const loop::Expr> roots);

/// The type in which the kernel accesses each of its buffers.
std::vector<DType> typesOf(const loop::Kernel& kernel);

/// Computes each value once, so one of these must not outlive its block of code or a store.
class Evaluator {
 public:
  Evaluator(Writer& writer, Point point) : writer_(writer), point_(std::move(point)) {}

  const Values& evaluate(const loop::Expr& expr);
  /// Takes `values` for the expression.
  void assume(const loop::Expr& expr, Values values) { known_[expr] = std::move(values); }
  /// A pointer to the first lane's element.
  std::string addressOf(const loop::Expr& load);
  void store(const std::vector<loop::Store>& stores);

 private:
  std::string name(std::string_view type, const std::string& value);
  Shape offsetsOf(const loop::Expr& load);
  Values load(const loop::Expr& load);
  std::string compute(const loop::Expr& expr, int64_t lane);
  Values permissionsOf(const loop::Expr& target);

  Writer& writer_;
  Point point_;
  std::unordered_map<loop::Expr, Values, loop::ExprHash> known_;
  std::unordered_map<std::string, std::string> names_;
};

}  // namespace ingot::cuda
