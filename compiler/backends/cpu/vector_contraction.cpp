// Matmul and convolution with the sums in vector registers. A cheap epilogue takes them from there. They
// reach any other through scratch memory, so that it is emitted once, as a small loop, whatever the tile's
// shape.
#include <algorithm>
#include <bit>

#include "compiler/backends/cpu/contraction_emitter.h"

namespace ingot::cpu {
namespace {

/// How far ahead a panel is prefetched when too few rows share it to fetch the next block meanwhile.
constexpr int64_t kStreamAheadBytes = 1024;
/// With more steps than this in a tile, the epilogue is a small part of it all the same.
constexpr int64_t kShallowDepth = 320;

class VectorEmitter : public ContractionEmitter {
 public:
  using ContractionEmitter::ContractionEmitter;

 private:
  struct RowTile {
    const Unit& unit;
    Sym depthBlock;
    Sym inBlock;
    Sym overall;
    /// Where the second operand's next block starts.
    Value next;
  };

  void emitUnit(const Unit& unit, const NextBlock& nextBlock) override {
    const Sym firstTile = unit.rowBlock * plan_.tilesInBlock;
    evaluator_.repeat(plan_.depthBlocks, [&](const Sym& depthBlock) {
      const Value next = nextBlock(depthBlock);
      evaluator_.repeat(min(plan_.tilesInBlock, plan_.rowTiles - firstTile), [&](const Sym& offset) {
        emitRowTile({unit, depthBlock, offset, evaluator_.name(firstTile + offset, plan_.rowTiles), next});
      });
    });
  }

  Sym sumsOfRow(const RowTile& tile, const Sym& row) const {
    const Sym firstRow = plan_.depthBlocks > 1 ? tile.inBlock * plan_.tile.rows : 0;
    return sums_ + (firstRow + row) * width_;
  }

  void emitRowTile(const RowTile& tile) {
    const int64_t full = plan_.tile.rows;
    if (plan_.rows.isConstant()) {
      // The tiles after the first few are one row shorter.
      const Sym tall = plan_.rows - plan_.rowTiles * (full - 1);
      const Sym firstRow = evaluator_.name(tile.overall * full - max(tile.overall - tall, 0), plan_.rows);
      const Sym isTall = isLess(tile.overall, tall);
      prefetchEpilogue(tile, firstRow, full - 1 + isTall);
      evaluator_.when(isTall, [&] { emitProducts(tile, firstRow, 0, full); });
      evaluator_.when(1 - isTall, [&] { emitProducts(tile, firstRow, 0, full - 1); });
      emitEpilogue(tile, firstRow, full - 1 + isTall);
      return;
    }
    const Sym firstRow = tile.overall * full;
    const Sym wholeTiles = floorDiv(plan_.rows, full);
    const Sym rest = plan_.rows - wholeTiles * full;
    prefetchEpilogue(tile, firstRow, min(full, plan_.rows - firstRow));
    evaluator_.when(isLess(tile.overall, wholeTiles), [&] { emitProducts(tile, firstRow, 0, full); });
    evaluator_.when(isLessEqual(wholeTiles, tile.overall), [&] {
      for (auto size = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(full - 1))); size > 0;
           size /= 2) {
        const Sym done = evaluator_.name(floorDiv(rest, 2 * size) * (2 * size), full);
        evaluator_.when(isLessEqual(size, rest - done), [&] { emitProducts(tile, firstRow, done, size); });
      }
    });
    emitEpilogue(tile, firstRow, min(full, plan_.rows - firstRow));
  }

  void emitProducts(const RowTile& tile, const Sym& firstRow, const Sym& skipped, int64_t rows) {
    builder_.isolated([&] { accumulateTile(tile, firstRow, skipped, rows); });
  }

  void accumulateTile(const RowTile& tile, const Sym& firstRow, const Sym& skipped, int64_t rows) {
    const TileShape shape{rows, plan_.tile.vectors};
    std::vector<Point> rowPoints;
    std::vector<Point> columnPoints;
    for (int64_t row = 0; row < rows; ++row) rowPoints.push_back(atRow(tile.unit, firstRow + skipped + row));
    for (int64_t vector = 0; vector < shape.vectors; ++vector)
      columnPoints.push_back(atColumns(tile.unit, vector));
    const auto position = [&](int64_t row, int64_t vector) {
      return sumsOfRow(tile, skipped + row) + evaluator_.across(vector);
    };

    RegisterTile products{.shape = shape,
                          .depth = plan_.depthInBlock,
                          .left =
                              [&](int64_t row, const Shape& step) {
                                return evaluator_.evaluate(form_.left.value,
                                                           atDepth(rowPoints[row], tile.depthBlock, step));
                              },
                          .right =
                              [&](int64_t vector, const Shape& step) {
                                return evaluator_.evaluate(
                                    form_.right.value, atDepth(columnPoints[vector], tile.depthBlock, step));
                              },
                          .alongside = [&](const Shape& step) { prefetch(tile, columnPoints, step); },
                          .multiplier = multiplier_,
                          .period = plan_.period};
    if (form_.groupScale) {
      products.groupScale = [&](int64_t row, int64_t vector, const Shape& step) {
        const Point point = columnPoints[vector].with(rowPoints[row].axes, rowPoints[row].values);
        return evaluator_.evaluate(*form_.groupScale, atDepth(point, tile.depthBlock, step));
      };
    }
    if (form_.groupStart) {
      products.groupStart = [&](int64_t row, const Shape& step) {
        return evaluator_.evaluate(*form_.groupStart, atDepth(rowPoints[row], tile.depthBlock, step));
      };
    }
    const Values ofBlock = accumulate(evaluator_, products);
    const Values sums = evaluator_.when(isLess(0, tile.depthBlock), ofBlock, [&] {
      return forEachAccumulator(shape, [&](int64_t row, int64_t vector) {
        return ofBlock[row * shape.vectors + vector] +
               evaluator_.loadScratch(position(row, vector), elementOf(form_.result()));
      });
    });
    if (!finishesInRegisters()) {
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        evaluator_.storeScratch(position(i / shape.vectors, i % shape.vectors), sums[i]);
      return;
    }
    evaluator_.gatheringMarks([&] {
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const Sym vector = tile.unit.columnGroup * shape.vectors + i % shape.vectors;
        Point point = rowPoints[i / shape.vectors].with(nest_.axes.back(), evaluator_.across(vector));
        point.reduced = sums[i];
        evaluator_.runStores(nest_.stores, point);
      }
    });
  }

  bool finishesInRegisters() const {
    return hasCheapEpilogue() && plan_.rowCost <= kUnrolledEpilogueCost && plan_.depthBlocks == 1 &&
           loop::estimatePoints(nest_.serialAxes) <= kShallowDepth;
  }

  /// Weights come from memory, so they are asked for long before they are needed.
  void prefetch(const RowTile& tile, const std::vector<Point>& columnPoints, const Shape& step) {
    const int64_t stepBytes = plan_.stepBytes;
    const Sym position = loop::flatten(step, plan_.depthInBlock);
    const int64_t tiles = std::min(plan_.tilesInBlock, loop::estimate(plan_.rowTiles));
    if (tiles == 1) {
      if (position.constantTerm() * stepBytes % 64 != 0) return;
      for (int64_t panel = 0; panel < panels_; ++panel) {
        const Point& columns = columnPoints[panel * kPanelWidth / evaluator_.lanes()];
        const Value here = evaluator_.addressOf(packed_, atDepth(columns, tile.depthBlock, step));
        builder_.prefetch(builder_.advance(here, Element::I8, builder_.integer(kStreamAheadBytes)), 1);
      }
      return;
    }
    // The row tiles share the fetching of the next block, which spreads its traffic over their arithmetic:
    // each takes some of its panels, or one part of one.
    const int64_t panelsEach = ceilDiv(panels_, tiles).value();
    const auto parts =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(tiles / panels_, 1, 8)));
    if (position.constantTerm() * (stepBytes / parts) % 64 != 0) return;
    const Sym panelBytes = loop::countOf(nest_.serialAxes) * stepBytes;
    const Sym partStart =
        mod(floorDiv(tile.inBlock, panels_), parts) * product(plan_.depthInBlock) * (stepBytes / parts);
    for (int64_t i = 0; i < panelsEach; ++i) {
      const Sym start = mod(tile.inBlock * panelsEach + i, panels_) * panelBytes + partStart;
      const Value first = builder_.advance(tile.next, Element::I8, evaluator_.index(start));
      builder_.prefetch(
          builder_.advance(first, Element::I8, evaluator_.index(position * (stepBytes / parts))), 2);
    }
  }

  Sym finishes(const RowTile& tile) const { return isEqual(tile.depthBlock, plan_.depthBlocks - 1); }

  void prefetchEpilogue(const RowTile& tile, const Sym& firstRow, const Sym& rows) {
    if (streams_.empty()) return;
    evaluator_.when(finishes(tile), [&] {
      evaluator_.repeat(rows, [&](const Sym& row) { prefetchRow(tile.unit, firstRow + row); });
    });
  }

  void emitEpilogue(const RowTile& tile, const Sym& firstRow, const Sym& rows) {
    if (finishesInRegisters()) return;
    const int64_t together =
        plan_.rowCost >= kOverlappedCost ? std::max<int64_t>(evaluator_.chains() / plan_.tile.vectors, 1) : 1;
    const auto finish = [&](const Sym& first, const Sym& groups, int64_t count) {
      evaluator_.repeat(groups, [&](const Sym& group) {
        const Sym row = first + group * count;
        finishRows(tile.unit, firstRow + row, count, sumsOfRow(tile, row));
      });
    };
    evaluator_.when(finishes(tile), [&] {
      finish(0, floorDiv(rows, together), together);
      finish(floorDiv(rows, together) * together, mod(rows, together), 1);
    });
  }

  WordMultiplier multiplier_{evaluator_.target(), form_.left.format, form_.right.format};
  int64_t sums_ =
      evaluator_.reserveScratch((plan_.depthBlocks > 1 ? plan_.tilesInBlock : 1) * plan_.tile.rows * width_);
};

}  // namespace

std::unique_ptr<ContractionEmitter> inVectorRegisters(Evaluator& evaluator, const loop::Nest& nest,
                                                      ContractionPlan plan) {
  return std::make_unique<VectorEmitter>(evaluator, nest, std::move(plan));
}

}  // namespace ingot::cpu
