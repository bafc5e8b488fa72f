#include "compiler/backends/cpu/contraction_plan.h"

#include <algorithm>

namespace ingot::cpu {
namespace {

using loop::estimate;

/// Enough units for the threads of a larger machine than this one, and for evening out their loads.
constexpr int64_t kWantedUnits = 32;
constexpr int64_t kMostTilesInBlock = 24;
constexpr int64_t kMostPanels = 4;
/// The sums of depth blocks are added in f32, so there may not be too many.
constexpr int64_t kMostWantedBlocks = 512;
/// What a unit that is nearly always skipped counts as. A few dozen of them then make a tile, which is cheap
/// to hand out, and still leaves work to share if they do run.
constexpr int64_t kConditionalCycles = 200;

TileShape chooseTile(const Sym& rows, const Sym& allColumns, const Target& target) {
  const int64_t columns = estimate(allColumns);
  const int64_t vectorsInPanel = kPanelWidth / target.lanes;
  TileShape best;
  double bestCycles = 0;
  for (int64_t panels = 1; panels <= kMostPanels && 2 * panels * vectorsInPanel <= target.vectorRegisters;
       ++panels) {
    TileShape tile = TileShape::tallest(target, panels * vectorsInPanel);
    tile.rows = std::min(tile.rows, std::max<int64_t>(bounds(rows).max, 1));
    int64_t groups = ceilDiv(columns, panels * kPanelWidth).value();
    // With one block of rows, an odd number of groups would leave a thread idle at the end.
    if (estimate(rows) <= tile.rows && groups > 1) groups += groups % 2;
    const double cycles = static_cast<double>(groups) * tile.cycles(estimate(rows));
    if (panels == 1 || cycles < bestCycles) std::tie(best, bestCycles) = std::pair(tile, cycles);
  }
  // A tile that spans all the columns need not end with a panel.
  const int64_t vectors = std::max<int64_t>(ceilDiv(columns, target.lanes).value(), 1);
  if (allColumns.isConstant() && 3 * vectors < target.vectorRegisters) {
    const TileShape tile = TileShape::tallest(target, vectors);
    if (estimate(rows) > tile.rows && tile.cycles(estimate(rows)) < bestCycles) best = tile;
  }
  // Tiles of nearly equal height, because a short last one would wait for its own results.
  if (rows.isConstant() && rows != 0) best.rows = ceilDiv(rows, ceilDiv(rows, best.rows)).value();
  return best;
}

int64_t chooseDepthBlocks(const Shape& depth, int64_t bytesInStep, int64_t period, const Target& target) {
  // One block is in use while the next is prefetched, and the other operand passes through as well.
  const int64_t wanted = std::min(
      ceilDiv(estimate(product(depth)) * bytesInStep, target.cacheBytes / 4).value(), kMostWantedBlocks);
  if (!depth.front().isConstant()) return 1;
  const int64_t outer = depth.front().value() / (depth.size() == 1 ? period : 1);
  for (int64_t blocks = std::min(wanted, outer); blocks <= 3 * wanted; ++blocks) {
    if (blocks > 0 && outer % blocks == 0) return blocks;
  }
  return 1;
}

}  // namespace

ContractionPlan planContraction(const loop::Nest& nest, const Target& target) {
  const loop::ProductAxes axes(nest);
  ContractionPlan plan{.batchAxes = axes.batch, .rowAxes = axes.rows, .rows = loop::countOf(axes.rows)};
  plan.columns = nest.axes.back().extent();
  plan.tile = chooseTile(plan.rows, plan.columns, target);
  const int64_t width = plan.tile.vectors * target.lanes;
  plan.columnGroups = ceilDiv(plan.columns, width);
  plan.rowTiles = ceilDiv(plan.rows, plan.tile.rows);

  const auto& form = nest.as<loop::Contraction>();
  plan.period = std::max(form.right.format.together / form.depth(), 1);
  plan.stepBytes = kPanelWidth * form.right.format.bits * form.depth() / 8;
  plan.depthInBlock = loop::extentsOf(nest.serialAxes);
  const int64_t depth = std::max<int64_t>(estimate(product(plan.depthInBlock)), 1);
  const int64_t rowTiles = std::max<int64_t>(estimate(plan.rowTiles), 1);
  if (rowTiles > 1) plan.depthBlocks = chooseDepthBlocks(plan.depthInBlock, width * 4, plan.period, target);
  plan.depthInBlock.front() = floorDiv(plan.depthInBlock.front(), plan.depthBlocks);

  // Threads that split the rows keep their activations from step to step, but each reads all the weights.
  const int64_t weights = estimate(plan.columns) * depth;
  const int64_t activations = estimate(plan.rows) * (estimate(plan.columns) + depth);
  plan.rowsInnermost = weights > activations || weights * 4 > target.cacheBytes / 2;
  const int64_t others = estimate(plan.columnGroups) * loop::estimatePoints(plan.batchAxes);
  int64_t tiles = std::clamp(rowTiles * others / kWantedUnits, 2 * plan.tile.vectors,
                             std::max(kMostTilesInBlock, 2 * plan.tile.vectors));
  if (!plan.rowsInnermost)
    tiles =
        std::min(tiles, std::max(target.cacheBytes / 8 / (plan.tile.rows * depth * 4), plan.tile.vectors));
  // A known number of rows is cut evenly. An unknown one may turn out small, and must still be shared out.
  const int64_t blocks = std::max<int64_t>((rowTiles + tiles / 2) / tiles, 1);
  tiles =
      plan.rowTiles.isConstant() ? ceilDiv(rowTiles, blocks).value() : std::min(tiles, 2 * plan.tile.vectors);
  plan.tilesInBlock = tiles;
  plan.rowBlocks = ceilDiv(plan.rowTiles, tiles);
  const int64_t epilogue = loop::costOf(nest.expressions()) * plan.tile.rows * plan.tile.vectors;
  plan.cyclesInUnit = tiles * (static_cast<int64_t>(plan.tile.cycles()) * depth + epilogue);
  if (form.condition) plan.cyclesInUnit = kConditionalCycles;
  return plan;
}

}  // namespace ingot::cpu
