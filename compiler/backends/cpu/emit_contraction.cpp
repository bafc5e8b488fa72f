// Matmul and convolution. A cheap epilogue takes the accumulators from their registers. They reach any other
// through scratch memory, so that it is emitted once, as a small loop, whatever the tile's shape.
#include <algorithm>
#include <bit>

#include "compiler/backends/cpu/contraction_plan.h"
#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {
namespace {

/// How far ahead a panel is prefetched when too few rows share it to fetch the next block meanwhile.
constexpr int64_t kStreamAheadBytes = 1024;
/// For an epilogue this cheap, loops and scratch memory would be most of the work.
constexpr int64_t kUnrolledEpilogueCost = 12;
/// With more steps than this in a tile, they are a small part of it all the same.
constexpr int64_t kShallowDepth = 320;

class ContractionEmitter {
 public:
  ContractionEmitter(Evaluator& evaluator, const loop::Nest& nest)
      : evaluator_(evaluator),
        builder_(evaluator.builder()),
        nest_(nest),
        form_(nest.as<loop::Contraction>()),
        multiplier_(evaluator.target(), form_.left.format, form_.right.format),
        plan_(planContraction(nest, evaluator.target())),
        packed_(loop::loadsOf({&form_.right.value, 1}).front()),
        width_(plan_.tile.vectors * evaluator.lanes()),
        panels_(ceilDiv(width_, kPanelWidth).value()),
        sums_(evaluator.reserveScratch((plan_.depthBlocks > 1 ? plan_.tilesInBlock : 1) * plan_.tile.rows *
                                       width_)) {}

  Sym run(Value tile) {
    const Sym units = loop::countOf(plan_.batchAxes) * plan_.rowBlocks * plan_.columnGroups;
    return distribute(evaluator_, tile, units, plan_.cyclesInUnit, [&](const Sym& position) {
      const Unit unit = unitAt(position);
      const auto emit = [&] {
        emitUnit(unit, [&](const Sym& depthBlock) { return blockAfter(position, depthBlock, units); });
      };
      form_.condition ? builder_.when(evaluator_.evaluate(*form_.condition, unit.batch), emit) : emit();
    });
  }

  /// The thread's next piece most often has the panels that follow this one's.
  void runAsPiece() {
    const Sym groupBytes = loop::countOf(nest_.serialAxes) * (width_ * plan_.stepBytes / kPanelWidth);
    evaluator_.repeat(plan_.rowBlocks * plan_.columnGroups, [&](const Sym& position) {
      const Unit unit = unitAt(position);
      emitUnit(unit, [&](const Sym& depthBlock) {
        const Point first = atDepth(atColumns(unit, 0), depthBlock, Shape(plan_.depthInBlock.size()));
        return builder_.advance(evaluator_.addressOf(packed_, first), Element::I8,
                                evaluator_.index(groupBytes));
      });
    });
  }

 private:
  struct Unit {
    Point batch;
    Sym rowBlock;
    Sym columnGroup;
  };

  struct RowTile {
    const Unit& unit;
    Sym depthBlock;
    Sym inBlock;
    Sym overall;
    /// Where the second operand's next block starts.
    Value next;
  };

  void emitUnit(const Unit& unit, const std::function<Value(const Sym& depthBlock)>& nextBlock) {
    const Sym firstTile = unit.rowBlock * plan_.tilesInBlock;
    evaluator_.repeat(plan_.depthBlocks, [&](const Sym& depthBlock) {
      const Value next = nextBlock(depthBlock);
      evaluator_.repeat(min(plan_.tilesInBlock, plan_.rowTiles - firstTile), [&](const Sym& offset) {
        emitRowTile({unit, depthBlock, offset, evaluator_.name(firstTile + offset, plan_.rowTiles), next});
      });
    });
  }

  Unit unitAt(const Sym& position) {
    Shape extents = loop::extentsOf(plan_.batchAxes);
    extents.insert(extents.end(), {plan_.columnGroups, plan_.rowBlocks});
    const size_t count = plan_.batchAxes.size();
    if (!plan_.rowsInnermost) std::swap(extents[count], extents[count + 1]);
    Shape indices = loop::unflatten(position, extents);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = evaluator_.name(indices[i], extents[i]);
    if (!plan_.rowsInnermost) std::swap(indices[count], indices[count + 1]);
    return {Point().with(plan_.batchAxes, std::span(indices).first(count)), indices[count + 1],
            indices[count]};
  }

  Point atDepth(const Point& point, const Sym& depthBlock, Shape step) const {
    step.front() += depthBlock * plan_.depthInBlock.front();
    return point.with(nest_.serialAxes, step);
  }

  Point atRow(const Unit& unit, const Sym& row) const {
    return unit.batch.with(plan_.rowAxes, loop::unflatten(row, loop::extentsOf(plan_.rowAxes)));
  }

  /// A last group that is short of panels repeats its last one.
  Point atColumns(const Unit& unit, int64_t vector) const {
    const int64_t column = vector * evaluator_.lanes();
    Sym panel = unit.columnGroup * panels_ + column / kPanelWidth;
    if (column >= kPanelWidth) panel = min(panel, ceilDiv(plan_.columns, kPanelWidth) - 1);
    return unit.batch.with(nest_.axes.back(), panel * kPanelWidth + column % kPanelWidth + evaluator_.lane());
  }

  /// A thread's next unit is most often the one that follows.
  Value blockAfter(const Sym& position, const Sym& depthBlock, const Sym& units) {
    const Sym wraps = floorDiv(depthBlock + 1, plan_.depthBlocks);
    const Unit unit = unitAt(evaluator_.name(min(position + wraps, units - 1), units));
    const Sym block = depthBlock + 1 - wraps * plan_.depthBlocks;
    return evaluator_.addressOf(packed_,
                                atDepth(atColumns(unit, 0), block, Shape(plan_.depthInBlock.size())));
  }

  Sym scratchPosition(const RowTile& tile, const Sym& row, const Sym& vector) const {
    const Sym firstRow = plan_.depthBlocks > 1 ? tile.inBlock * plan_.tile.rows : 0;
    return sums_ + (firstRow + row) * width_ + evaluator_.across(vector);
  }

  void emitRowTile(const RowTile& tile) {
    const int64_t full = plan_.tile.rows;
    if (plan_.rows.isConstant()) {
      // The tiles after the first few are one row shorter.
      const Sym tall = plan_.rows - plan_.rowTiles * (full - 1);
      const Sym firstRow = evaluator_.name(tile.overall * full - max(tile.overall - tall, 0), plan_.rows);
      const Sym isTall = isLess(tile.overall, tall);
      evaluator_.when(isTall, [&] { emitProducts(tile, firstRow, 0, full); });
      evaluator_.when(1 - isTall, [&] { emitProducts(tile, firstRow, 0, full - 1); });
      emitEpilogue(tile, firstRow, full - 1 + isTall);
      return;
    }
    const Sym firstRow = tile.overall * full;
    const Sym wholeTiles = floorDiv(plan_.rows, full);
    const Sym rest = plan_.rows - wholeTiles * full;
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
      return scratchPosition(tile, skipped + row, vector);
    };

    const RegisterTile products{
        .shape = shape,
        .depth = plan_.depthInBlock,
        .left =
            [&](int64_t row, const Shape& step) {
              return evaluator_.evaluate(form_.left.value, atDepth(rowPoints[row], tile.depthBlock, step));
            },
        .right =
            [&](int64_t vector, const Shape& step) {
              return evaluator_.evaluate(form_.right.value,
                                         atDepth(columnPoints[vector], tile.depthBlock, step));
            },
        .alongside = [&](const Shape& step) { prefetch(tile, columnPoints, step); },
        .multiplier = multiplier_,
        .period = plan_.period};
    const Values ofBlock = accumulate(evaluator_, products);
    const Values sums = evaluator_.when(isLess(0, tile.depthBlock), ofBlock, [&] {
      return forEachAccumulator(shape, [&](int64_t row, int64_t vector) {
        return ofBlock[row * shape.vectors + vector] +
               evaluator_.loadScratch(position(row, vector), multiplier_.accumulator());
      });
    });
    const bool finishes = finishesInRegisters();
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      if (!finishes) {
        evaluator_.storeScratch(position(i / shape.vectors, i % shape.vectors), sums[i]);
        continue;
      }
      const Sym vector = tile.unit.columnGroup * shape.vectors + i % shape.vectors;
      Point point = rowPoints[i / shape.vectors].with(nest_.axes.back(), evaluator_.across(vector));
      point.reduced = sums[i];
      evaluator_.runStores(nest_.stores, point);
    }
  }

  bool hasCheapEpilogue() const {
    return exactDiv(plan_.columns, width_) && loop::costOf(nest_.expressions()) <= kUnrolledEpilogueCost;
  }

  bool finishesInRegisters() const {
    return hasCheapEpilogue() && plan_.depthBlocks == 1 &&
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

  void emitEpilogue(const RowTile& tile, const Sym& firstRow, const Sym& rows) {
    if (finishesInRegisters()) return;
    evaluator_.when(isEqual(tile.depthBlock, plan_.depthBlocks - 1),
                    [&] { finishRows(tile, firstRow, rows); });
  }

  void finishRows(const RowTile& tile, const Sym& firstRow, const Sym& rows) {
    const Sym firstVector = tile.unit.columnGroup * plan_.tile.vectors;
    const bool unrolls = hasCheapEpilogue();
    evaluator_.repeat(rows, [&](const Sym& row) {
      const Point rowPoint = atRow(tile.unit, firstRow + row);
      const auto finishVector = [&](const Sym& vector, Value mask, const Values&) {
        Point point = rowPoint.with(nest_.axes.back(), evaluator_.across(vector), mask);
        point.reduced = evaluator_.loadScratch(scratchPosition(tile, row, vector - firstVector),
                                               multiplier_.accumulator());
        evaluator_.runStores(nest_.stores, point);
        return Values();
      };
      if (unrolls) {
        for (int64_t vector = 0; vector < plan_.tile.vectors; ++vector)
          finishVector(firstVector + vector, {}, {});
      } else {
        evaluator_.forEachVector(plan_.columns, firstVector, plan_.tile.vectors, {}, finishVector);
      }
    });
  }

  Evaluator& evaluator_;
  Builder& builder_;
  const loop::Nest& nest_;
  const loop::Contraction& form_;
  WordMultiplier multiplier_;
  ContractionPlan plan_;
  loop::Expr packed_;
  int64_t width_;
  int64_t panels_;
  int64_t sums_;
};

}  // namespace

void emitContractionPiece(Evaluator& evaluator, const loop::Nest& nest) {
  ContractionEmitter(evaluator, nest).runAsPiece();
}

Sym emitContraction(Evaluator& evaluator, const loop::Nest& nest, Value tile) {
  return ContractionEmitter(evaluator, nest).run(tile);
}

}  // namespace ingot::cpu
