// Moves tiles between global and shared memory, for contractions and attention.
#pragma once

#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {

/// The first argument of the prelude's `multiply`.
std::string productType(DType staged, bool allowsTf32);

/// The neighbours along `axis` that a thread should take of a product's operand, up to `most`. Encoded values
/// lie several to a word.
int64_t lanesOfOperand(const loop::Operand& operand, const Sym& axis, int64_t most);

/// `count` points of some axes, from the row-major position `first`, which is a multiple of `count`.
struct Span {
  Shape axes;
  Sym first;
  int64_t count = 0;
};

/// An array of the prelude's `Row`, which all threads of a block work on together.
class Tile {
 public:
  /// `array` is an expression. `outer` has values for the other axes. `operand` decides which way
  /// neighbouring threads run.
  Tile(const Site& site, std::string array, Span rows, Span columns, Point outer,
       const loop::Operand& operand);

  // Filling has two halves, so that a tile can be on its way while another is multiplied. It is there after
  // `commitCopies`, `awaitCopies` and a barrier.
  void declareRegisters();
  /// Points past the end of the axes give zeros.
  void fetch();
  void commit();

  /// Runs `body` at each point that exists, with each lane's row and the elements' subscripts.
  void drain(const std::function<void(const Point&, const Shape& rows, const Values& subscripts)>& body);

 private:
  /// Gives the position within the tile of each of a thread's packs.
  void forEachPack(bool unrolls,
                   const std::function<void(const Sym& trip, const Sym& row, const Sym& column)>& body);
  /// `otherwise` is a statement for the points that do not exist.
  void whenInside(const Sym& row, const Sym& column, const std::function<void(Point)>& body,
                  const std::string& otherwise = "");
  std::string subscript(const Sym& row, const Sym& column) const;
  int64_t packs() const { return rows_.count * columns_.count / lanes_; }
  int64_t trips() const { return (packs() + kBlockThreads - 1) / kBlockThreads; }

  Writer& writer_;
  std::string array_;
  Span rows_;
  Span columns_;
  Point outer_;
  loop::Expr root_;
  bool alongRows_;
  int64_t lanes_;
  /// Whether `cp.async` can take the packs from memory as they are.
  bool isCopied_;
  std::string registers_;
};

}  // namespace ingot::cuda
