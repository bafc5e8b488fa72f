// Emits the code for indices and expressions of the loop IR, one vector at a time.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "compiler/backends/cpu/arithmetic.h"
#include "ir/loop/signature.h"

namespace ingot::cpu {

/// Where a nest's expressions are evaluated. An axis whose value includes the evaluator's `lane()` runs
/// across a vector, and whatever depends on it is a vector.
struct Point {
  Shape axes;
  Shape values;
  /// The lanes in use, which always include the first; null for all.
  Value mask;
  Value reduced;
  /// Loads and checks that an emitter has done in its own way.
  std::vector<std::pair<loop::Expr, Value>> loaded;

  Point with(const Sym& axis, const Sym& value, Value laneMask = {}) const;
  Point with(std::span<const Sym> moreAxes, std::span<const Sym> moreValues) const;
};

/// Arithmetic that costs this much waits for its own results, unless several vectors overlap.
inline constexpr int64_t kOverlappedCost = 16;

class Evaluator {
 public:
  using Body = std::function<Values(const Sym& index, const Values& carried)>;
  using VectorBody = std::function<Values(const Sym& vector, Value mask, const Values& carried)>;

  Evaluator(Builder& builder, const Target& target, const loop::Signature& signature, Value call,
            Value scratch);

  Builder& builder() const { return builder_; }
  const Target& target() const { return target_; }
  Arithmetic& arithmetic() { return arithmetic_; }
  int lanes() const { return target_.lanes; }
  const Sym& lane() const { return lane_; }
  /// The indices of the elements in vector number `vector` along an axis.
  Sym across(const Sym& vector) const { return vector * lanes() + lane_; }

  /// A new index for a run-time value that is below `extent`.
  Sym bind(Value value, const Sym& extent);
  /// Stands for `value` by one index, where its parts would not help to simplify anything.
  Sym name(const Sym& value, const Sym& extent) {
    return value.isConstant() ? value : bind(index(value), extent);
  }
  Value index(const Sym& value);

  /// The machine's counter advances by `stride`, so that the index times a multiple of that costs less.
  Values repeat(const Sym& count, const Values& carried, const Body& body, int64_t stride = 1);
  void repeat(const Sym& count, const std::function<void(const Sym& index)>& body);
  /// Nested loops over `axes`.
  Values sweep(std::span<const Sym> axes, const Point& point, const Values& carried,
               const std::function<Values(const Point&, const Values&)>& body);
  /// Visits at most `count` vectors of an axis, from vector `first`. Only a last, partial one has a mask.
  Values forEachVector(const Sym& extent, const Sym& first, const Sym& count, const Values& carried,
                       const VectorBody& body);
  /// `condition` is 0 or 1.
  Values when(const Sym& condition, const Values& otherwise, const std::function<Values()>& body);
  void when(const Sym& condition, const std::function<void()>& body);

  /// How many chains of arithmetic the registers have room for.
  int64_t chains() const { return target_.vectorRegisters / 8; }
  /// Like `Builder::interleaved`, with as many calls at a time as there is room for.
  void overlapping(int64_t count, const std::function<void(int64_t index)>& body);

  Value evaluate(const loop::Expr& expr, const Point& point);
  void runStores(const std::vector<loop::Store>& stores, const Point& point);
  /// Tests the marks of all the stores that `body` runs at once. It must run them outside loops and branches.
  void gatheringMarks(const std::function<void()>& body);
  /// The address of a direct load's first lane.
  Value addressOf(const loop::Expr& load, const Point& point);
  /// The address of an indirect load, at a point that has no vectors.
  Value addressOfRow(const loop::Expr& load, const Point& point);

  /// Sets aside scratch memory of 32-bit elements, and gives its position.
  int64_t reserveScratch(int64_t elements);
  int64_t scratchBytes() const { return scratchElements_ * 4; }
  Value scratchAddress(const Sym& position) { return advance(scratch_, Element::F32, position); }
  Value loadScratch(const Sym& position, Element element = Element::F32);
  void storeScratch(const Sym& position, Value value);

 private:
  using Memo = std::unordered_map<loop::Expr, Value, loop::ExprHash>;
  struct Access {
    Value pointer;
    int lanes = 1;
  };

  struct CheckedIndex {
    Value given;
    Value position;
    Value valid;
  };

  CheckedIndex checkIndex(const loop::Expr& expr, const Point& point, Memo& memo);
  void noteMark(const Access& place, Value value, Value mask);
  void storeMarks();
  bool varies(const Sym& value) const;
  Value atom(const Atom& atom);
  Value quotient(const Atom& atom);
  Values termsOf(const Sym& value);
  Value advance(Value pointer, Element element, const Sym& offset);
  Value bufferPointer(loop::BufferId buffer);
  Access access(const loop::Expr& load, const Point& point, Memo& memo);
  Value evaluate(const loop::Expr& expr, const Point& point, Memo& memo);
  Value evaluateLoad(const loop::Expr& load, const Point& point, Memo& memo);
  Value evaluateApply(const loop::Expr& expr, const Point& point, Memo& memo);
  Value evaluateChecked(const loop::Expr& expr, const Point& point, Memo& memo);

  Builder& builder_;
  const Target& target_;
  Arithmetic arithmetic_;
  Value call_;
  Value scratch_;
  std::map<std::string, Value> leaves_;
  /// For an index of a loop with a stride, the loop's counter and that stride.
  std::map<std::string, std::pair<Value, int64_t>> counters_;
  /// Positions in scratch memory.
  std::map<loop::BufferId, int64_t> locals_;
  Sym lane_;
  std::set<loop::BufferId> written_;
  int64_t scratchElements_ = 0;
  /// Each pending mark's address, and a value that is NaN if it is due.
  std::vector<std::pair<Value, Value>> marks_;
  bool gathersMarks_ = false;
};

}  // namespace ingot::cpu
