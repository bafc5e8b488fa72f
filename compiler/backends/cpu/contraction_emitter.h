// What matmul and convolution share, whichever registers hold their sums: the units of work, and the
// epilogue.
#pragma once

#include "compiler/backends/cpu/contraction_plan.h"

namespace ingot::cpu {

inline constexpr int64_t kCacheLine = 64;
/// For an epilogue this cheap, loops and scratch memory would be most of the work.
inline constexpr int64_t kUnrolledEpilogueCost = 12;

class ContractionEmitter {
 public:
  ContractionEmitter(Evaluator& evaluator, const loop::Nest& nest, ContractionPlan plan);
  ContractionEmitter(const ContractionEmitter&) = delete;
  ContractionEmitter& operator=(const ContractionEmitter&) = delete;
  virtual ~ContractionEmitter() = default;

  /// Gives the number of tiles.
  Sym run(Value tile);
  void runAsPiece();

 protected:
  struct Unit {
    Point batch;
    Sym rowBlock;
    Sym columnGroup;
  };
  /// Where the block of the second operand starts that the thread is likely to take after this one.
  using NextBlock = std::function<Value(const Sym& depthBlock)>;

  virtual void emitUnit(const Unit& unit, const NextBlock& nextBlock) = 0;
  /// Runs `body`, which emits all units, with whatever they need set up.
  virtual void configured(const std::function<void()>& body) { body(); }

  Point atDepth(const Point& point, const Sym& depthBlock, Shape step) const;
  Point atRow(const Unit& unit, const Sym& row) const;
  /// A last group that is short of panels repeats its last one.
  Point atColumns(const Unit& unit, const Sym& vector) const;

  /// Whether the epilogue is emitted for each vector of a row, rather than as a loop.
  bool hasCheapEpilogue() const;
  /// Runs the stores for `count` rows whose sums are in scratch memory from `sums` on.
  void finishRows(const Unit& unit, const Sym& first, int64_t count, const Sym& sums);
  /// A tile's rows lie too far apart for the processor to foresee them, so what the epilogue will read and
  /// write is asked for while the products are summed.
  void prefetchRow(const Unit& unit, const Sym& row);

  Evaluator& evaluator_;
  Builder& builder_;
  const loop::Nest& nest_;
  const loop::Contraction& form_;
  ContractionPlan plan_;
  loop::Expr packed_;
  int64_t width_;
  int64_t panels_;
  /// The accesses that `prefetchRow` asks for.
  std::vector<loop::Expr> streams_;

 private:
  Unit unitAt(const Sym& position);
  Value blockAfter(const Sym& position, const Sym& depthBlock, const Sym& units);
};

std::unique_ptr<ContractionEmitter> inVectorRegisters(Evaluator& evaluator, const loop::Nest& nest,
                                                      ContractionPlan plan);
std::unique_ptr<ContractionEmitter> inMatrixRegisters(Evaluator& evaluator, const loop::Nest& nest,
                                                      ContractionPlan plan);

}  // namespace ingot::cpu
