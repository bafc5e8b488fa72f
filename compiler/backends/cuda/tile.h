// Moves tiles between global and shared memory, for contractions and attention.
#pragma once

#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {

/// The first argument of the prelude's `multiply`.
std::string productType(DType staged, bool allowsTf32);

/// `count` points of some axes, from the row-major position `first`, which is a multiple of `count`.
struct Span {
  Shape axes;
  Sym first;
  int64_t count = 0;
};

/// An array of the prelude's `Row`, which all threads of a block work on together.
class Tile {
 public:
  /// `outer` has values for the other axes. `roots` decide which way neighbouring threads run.
  Tile(Writer& writer, std::string array, Span rows, Span columns, Point outer, std::vector<loop::Expr> roots,
       int64_t threads);

  // Filling has two halves, so that the next tile can be on its way while this one is multiplied.
  void declareRegisters();
  /// Evaluates the one root. Points past the end of the axes give zeros.
  void fetch();
  void commit();

  /// Runs `body` at each point that exists, with `reduced` holding its f32 elements, and each lane's row.
  void drain(const std::function<void(const Point&, const Shape& rows)>& body);

 private:
  /// Gives the position within the tile of each of a thread's packs.
  void forEachPack(bool unrolls,
                   const std::function<void(const Sym& trip, const Sym& row, const Sym& column)>& body);
  void whenInside(const Sym& row, const Sym& column, const std::function<void(Point)>& body);
  std::string element(const Sym& row, const Sym& column) const;
  int64_t packs() const { return rows_.count * columns_.count / lanes_; }
  int64_t trips() const { return (packs() + threads_ - 1) / threads_; }

  Writer& writer_;
  std::string array_;
  Span rows_;
  Span columns_;
  Point outer_;
  std::vector<loop::Expr> roots_;
  int64_t threads_;
  bool alongRows_;
  int64_t lanes_;
  std::string registers_;
};

}  // namespace ingot::cuda
