// Matmul and convolution on a matrix unit. The vector units would be idle while it sums a tile, so each step
// of the depth also runs the epilogue for some rows of the tile before.
#include <algorithm>
#include <bit>

#include "compiler/backends/cpu/contraction_emitter.h"
#include "compiler/backends/cpu/matrix_unit.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kTileRows = 2 * kMatrixSide;
/// Larger weights would push the rows that they meet out of the first-level cache.
constexpr int64_t kMostKeptBytes = 32768;

class MatrixEmitter : public ContractionEmitter {
 public:
  using ContractionEmitter::ContractionEmitter;

 private:
  struct Strip {
    Sym line;
    /// In the line: where its rows start, and those of them that the strip before it lacks.
    Sym first;
    Sym firstNew;
  };

  void configured(const std::function<void()>& body) override {
    withMatrixUnit(evaluator_, matrix_.rowsInStrip, matrix_.words, body);
  }

  void emitUnit(const Unit& unit, const NextBlock& nextBlock) override {
    const Sym firstTile = unit.rowBlock * plan_.tilesInBlock;
    const Sym tiles = min(plan_.tilesInBlock, plan_.rowTiles - firstTile);
    const Value next = nextBlock(0);
    evaluator_.repeat(tiles + 1, [&](const Sym& turn) {
      const Sym tile = evaluator_.name(firstTile + turn, plan_.rowTiles + 1);
      const Sym isSummed = isLess(turn, tiles);
      const auto sumsOf = [&](const Sym& number) { return sums_ + mod(number, 2) * kTileRows * width_; };
      evaluator_.repeat(passes_, [&](const Sym& pass) {
        MatrixTile products = productsOf(unit, tile, pass);
        products.condition = isSummed;
        products.sums = sumsOf(turn) + pass * 2 * kPanelWidth;
        products.alongside = [&](const Shape& step) {
          const Sym slot = pass * product(matrix_.steps) + loop::flatten(step, matrix_.steps);
          evaluator_.when(isSummed, [&] {
            prefetchBlock(next, turn * slots_ + slot);
            if (!streams_.empty())
              forEachRow(tile, slot, [&](const Sym& row, const Sym&) { prefetchRow(unit, row); });
          });
          evaluator_.when(isLess(0, turn), [&] {
            forEachRow(tile - 1, slot, [&](const Sym& row, const Sym& inTile) {
              finishRows(unit, row, 1, sumsOf(turn + 1) + inTile * width_);
            });
          });
        };
        multiply(evaluator_, matrix_.instruction, products);
      });
    });
  }

  /// One past the last repeats the last.
  Strip stripAt(const Sym& number) {
    const Sym strip = evaluator_.name(min(number, matrix_.strips - 1), matrix_.strips);
    const Sym line =
        matrix_.lines == 1 ? 0 : evaluator_.name(floorDiv(strip, matrix_.stripsInLine), matrix_.lines);
    const Sym firstNew = (strip - line * matrix_.stripsInLine) * matrix_.rowsInStrip;
    return {line, min(firstNew, matrix_.rowsInLine - matrix_.rowsInStrip), firstNew};
  }

  Sym rowOf(const Strip& strip, const Sym& inLine) {
    return strip.line * matrix_.rowsInLine + evaluator_.name(inLine, matrix_.rowsInLine);
  }

  /// Visits the rows of a tile that fall to one of its slots.
  void forEachRow(const Sym& tile, const Sym& slot,
                  const std::function<void(const Sym& row, const Sym& inTile)>& body) {
    const int64_t count = std::min(rowsInSlot_, kMatrixSide);
    evaluator_.repeat(rowsInSlot_ / count, [&](const Sym& part) {
      const Sym start = evaluator_.name(slot * rowsInSlot_ + part * count, slots_ * rowsInSlot_);
      const Sym half = floorDiv(start, kMatrixSide);
      evaluator_.when(isLess(half, min(2, matrix_.strips - tile * 2)), [&] {
        const Strip strip = stripAt(tile * 2 + half);
        const Sym first = evaluator_.name(strip.firstNew - strip.first + mod(start, kMatrixSide), kTileRows);
        evaluator_.repeat(min(count, matrix_.rowsInStrip - first), [&](const Sym& offset) {
          body(rowOf(strip, strip.first + first + offset), half * kMatrixSide + first + offset);
        });
      });
    });
  }

  MatrixTile productsOf(const Unit& unit, const Sym& tile, const Sym& pass) {
    const Shape start(nest_.serialAxes.size());
    MatrixTile products{.strips = matrix_.strips == 1 ? 1 : 2,
                        .vectors = plan_.tile.vectors / passes_,
                        .depth = matrix_.steps,
                        .leftStride = matrix_.rowStride,
                        .sumsStride = width_};
    std::vector<Point> rows;
    Values panels;
    for (int64_t half = 0; half < products.strips; ++half) {
      const Strip strip = stripAt(tile * 2 + half);
      rows.push_back(atRow(unit, rowOf(strip, strip.first)));
    }
    for (int64_t vector = 0; vector < products.vectors; ++vector)
      panels.push_back(evaluator_.addressOf(packed_, atDepth(atColumns(unit, pass * 2 + vector), 0, start)));
    // The axes that the last loop merges are consecutive in memory.
    products.left = [this, rows](int64_t strip, Shape step) {
      const Sym words = step.back() * matrix_.words;
      step.pop_back();
      step.resize(nest_.serialAxes.size());
      return after(evaluator_.addressOf(form_.left.value, atDepth(rows[strip], 0, step)), words);
    };
    products.right = [this, panels](int64_t vector, const Shape& step) {
      return after(panels[vector], loop::flatten(step, matrix_.steps) * matrix_.words * kPanelWidth);
    };
    const int64_t groupBytes = loop::countOf(nest_.serialAxes).value() * width_ * 4;
    products.streamsRight = groupBytes > kMostKeptBytes;
    return products;
  }

  Value after(Value first, const Sym& words) {
    return builder_.advance(first, Element::I32, evaluator_.index(words));
  }

  /// The slots of all the unit's tiles share the fetching of the next block of weights.
  void prefetchBlock(Value next, const Sym& slot) {
    if (!plan_.rowsInnermost) return;
    const int64_t tiles = std::min(plan_.tilesInBlock, loop::estimate(plan_.rowTiles));
    const int64_t lines = ceilDiv(matrix_.words * plan_.tile.vectors, tiles * passes_).value();
    const Value first = after(next, slot * lines * kPanelWidth);
    for (int64_t line = 0; line < lines; ++line) builder_.prefetch(after(first, line * kPanelWidth), 2);
  }

  const MatrixPlan& matrix_ = *plan_.matrix;
  /// The unit takes two panels in a pass, and each step of a pass is a slot for other work.
  int64_t passes_ = ceilDiv(plan_.tile.vectors, 2).value();
  int64_t slots_ = passes_ * product(matrix_.steps).value();
  int64_t rowsInSlot_ = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceilDiv(kTileRows, slots_).value()));
  int64_t sums_ = evaluator_.reserveScratch(2 * kTileRows * width_);
};

}  // namespace

std::unique_ptr<ContractionEmitter> inMatrixRegisters(Evaluator& evaluator, const loop::Nest& nest,
                                                      ContractionPlan plan) {
  return std::make_unique<MatrixEmitter>(evaluator, nest, std::move(plan));
}

}  // namespace ingot::cpu
