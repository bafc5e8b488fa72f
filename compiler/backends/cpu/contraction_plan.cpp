#include "compiler/backends/cpu/contraction_plan.h"

#include <algorithm>

#include "compiler/backends/cpu/matrix_unit.h"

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

/// With fewer rows, a tile takes weights faster than the second-level cache delivers them.
constexpr int64_t kFewestStreamingRows = 4;
constexpr int64_t kFirstLevelBytes = int64_t{24} * 1024;

TileShape chooseTile(const Sym& rows, const Sym& allColumns, int64_t depth, const Target& target,
                     RegisterUse use, int wantedPanels) {
  const int64_t columns = estimate(allColumns);
  const int64_t vectorsInPanel = kPanelWidth / target.lanes;
  TileShape best;
  double bestCycles = 0;
  for (int64_t panels = 1; panels <= kMostPanels &&
                           (panels == 1 || (use.accumulators + 1) * panels * vectorsInPanel + use.spare - 1 <=
                                               target.vectorRegisters);
       ++panels) {
    TileShape tile = TileShape::tallest(target, panels * vectorsInPanel, use);
    tile.rows = std::min(tile.rows, std::max<int64_t>(bounds(rows).max, 1));
    int64_t groups = ceilDiv(columns, panels * kPanelWidth).value();
    // With one block of rows, an odd number of groups would leave a thread idle at the end.
    if (estimate(rows) <= tile.rows && groups > 1) groups += groups % 2;
    const double cycles = static_cast<double>(groups) * tile.cycles(estimate(rows));
    if (panels == 1 || (wantedPanels == 0 ? cycles < bestCycles : panels <= wantedPanels))
      std::tie(best, bestCycles) = std::pair(tile, cycles);
  }
  // A tile that spans all the columns need not end with a panel.
  const int64_t vectors = std::max<int64_t>(ceilDiv(columns, target.lanes).value(), 1);
  if (wantedPanels == 0 && allColumns.isConstant() && 3 * vectors < target.vectorRegisters) {
    const TileShape tile = TileShape::tallest(target, vectors, use);
    const bool keepsUp = tile.rows >= kFewestStreamingRows || columns * depth * 4 <= kFirstLevelBytes;
    if (keepsUp && estimate(rows) > tile.rows && tile.cycles(estimate(rows)) < bestCycles) best = tile;
  }
  // Tiles of nearly equal height, because a short last one would wait for its own results.
  if (rows.isConstant() && rows != 0) best.rows = ceilDiv(rows, ceilDiv(rows, best.rows)).value();
  return best;
}

/// How many of the last `axes` move `index` as one axis would, and by how much.
std::pair<size_t, Sym> evenlySpaced(const Sym& index, const Shape& axes) {
  size_t count = 0;
  Sym stride = 0;
  Sym points = 1;
  for (; count < axes.size(); ++count) {
    const Sym& axis = axes[axes.size() - 1 - count];
    if (axis.extent() == 1) continue;
    const auto coefficient = coefficientOf(index, axis);
    if (!coefficient || (points != 1 && *coefficient != stride * points)) break;
    if (points == 1) stride = *coefficient;
    points *= axis.extent();
  }
  return {count, stride};
}

std::optional<MatrixPlan> planMatrix(const loop::Nest& nest, const Shape& rowAxes, const Target& target) {
  // With less than these, in f32 multiply-adds, moving the sums out of the unit costs more than it saves.
  constexpr int64_t kFewestRows = 4;
  constexpr double kShortestStep = 6;
  constexpr double kShallowest = 16;
  // The unit adds floats in one chain.
  constexpr int64_t kDeepest = 16384;
  const auto& form = nest.as<loop::Contraction>();
  const loop::DotProduct* instruction = target.matrixProductFor(form.left.format, form.right.format);
  const Sym depth = loop::countOf(nest.serialAxes);
  if (instruction == nullptr || !form.left.value.isDirectLoad() || !form.right.value.isDirectLoad() ||
      !depth.isConstant() || depth.value() > kDeepest)
    return std::nullopt;
  const Sym& index = form.left.value->indices[0];
  const auto [lineAxes, rowStride] = evenlySpaced(index, rowAxes);
  const auto [runAxes, wordStride] = evenlySpaced(index, nest.serialAxes);
  const int64_t run = loop::countOf(std::span(nest.serialAxes).last(runAxes)).value();
  MatrixPlan plan{.instruction = *instruction,
                  .rowsInLine = loop::countOf(std::span(rowAxes).last(lineAxes)),
                  .rowStride = rowStride,
                  .words = kMatrixSide};
  while (run % plan.words != 0) --plan.words;
  const double cost = target.dotProductFor(form.left.format, form.right.format).cost;
  if (wordStride != 1 || estimate(plan.rowsInLine) < kFewestRows ||
      static_cast<double>(plan.words) * cost < kShortestStep ||
      static_cast<double>(depth.value()) * cost < kShallowest)
    return std::nullopt;
  plan.stripsInLine = ceilDiv(plan.rowsInLine, kMatrixSide);
  plan.lines = loop::countOf(std::span(rowAxes).first(rowAxes.size() - lineAxes));
  plan.strips = plan.lines * plan.stripsInLine;
  plan.rowsInStrip = plan.rowsInLine.isConstant() ? ceilDiv(plan.rowsInLine, plan.stripsInLine)
                                                  : max(min(plan.rowsInLine, kMatrixSide), 1);
  plan.steps = loop::extentsOf(std::span(nest.serialAxes).first(nest.serialAxes.size() - runAxes));
  plan.steps.emplace_back(run / plan.words);
  return plan;
}

/// The unit takes two panels at a time, and a lone one at more than half their cost.
int64_t chooseMatrixPanels(const Sym& columns, int wanted) {
  if (wanted != 0) return wanted == 3 ? 2 : wanted;
  const auto costOf = [&](const std::pair<int64_t, double>& choice) {
    return static_cast<double>(ceilDiv(estimate(columns), choice.first * kPanelWidth).value()) *
           choice.second;
  };
  return std::ranges::min({std::pair<int64_t, double>{1, 0.7}, {2, 1.0}, {4, 1.9}}, {}, costOf).first;
}

int64_t chooseDepthBlocks(const Shape& depth, int64_t bytesInStep, int64_t period, const Target& target) {
  // One block is in use while the next is prefetched, and the other operand passes through as well.
  const int64_t block = target.weightBlockBytes != 0 ? target.weightBlockBytes : target.cacheBytes / 4;
  const int64_t wanted =
      std::min(ceilDiv(estimate(product(depth)) * bytesInStep, block).value(), kMostWantedBlocks);
  if (!depth.front().isConstant()) return 1;
  const int64_t outer = depth.front().value() / (depth.size() == 1 ? period : 1);
  for (int64_t blocks = std::min(wanted, outer); blocks <= 3 * wanted; ++blocks) {
    if (blocks > 0 && outer % blocks == 0) return blocks;
  }
  return 1;
}

int64_t rowCostOf(const loop::Nest& nest, const Shape& rows) {
  std::vector<loop::Expr> values;
  for (const loop::Store& store : nest.stores) values.push_back(store.value);
  // What all rows share counts as a constant, and so does a change of type alone.
  return loop::costOf(loop::transform(values, [&](const loop::Expr& node) {
    if (node->kind == loop::Expr::Kind::Apply && node->op == ScalarOp::Bitcast) return node->operands[0];
    return variesWithRows(node, rows) ? node : loop::Expr::constant(0.5, DType::F32);
  }));
}

}  // namespace

ContractionPlan planContraction(const loop::Nest& nest, const Target& target) {
  const loop::ProductAxes axes(nest);
  ContractionPlan plan{.batchAxes = axes.batch, .rowAxes = axes.rows, .rows = loop::countOf(axes.rows)};
  plan.columns = nest.axes.back().extent();
  const auto& form = nest.as<loop::Contraction>();
  const WordMultiplier multiplier(target, form.left.format, form.right.format);
  // A product that is added afterwards needs a register, and so does the mask that takes a word apart.
  const bool isDirect = multiplier.instruction().accumulates && multiplier.parts() == 1;
  const int64_t spare = 1 + (isDirect ? 0 : 1) + (form.groupScale && form.right.format.bits < 8 ? 1 : 0);
  plan.matrix = planMatrix(nest, plan.rowAxes, target);
  plan.tile = plan.matrix ? TileShape{2 * kMatrixSide, chooseMatrixPanels(plan.columns, form.hint.panels)}
                          : chooseTile(plan.rows, plan.columns, loop::estimatePoints(nest.serialAxes), target,
                                       {form.groupScale ? 2 : 1, spare}, form.hint.panels);
  const int64_t width = plan.tile.vectors * target.lanes;
  plan.columnGroups = ceilDiv(plan.columns, width);
  plan.rowTiles = plan.matrix ? ceilDiv(plan.matrix->strips, 2) : ceilDiv(plan.rows, plan.tile.rows);

  plan.period = std::max(form.right.format.together / form.depth(), 1);
  plan.stepBytes = kPanelWidth * form.right.format.bits * form.depth() / 8;
  plan.depthInBlock = loop::extentsOf(nest.serialAxes);
  const int64_t depth = std::max<int64_t>(estimate(product(plan.depthInBlock)), 1);
  const int64_t rowTiles = std::max<int64_t>(estimate(plan.rowTiles), 1);
  if (rowTiles > 1 && !plan.matrix)
    plan.depthBlocks = chooseDepthBlocks(
        plan.depthInBlock, static_cast<int64_t>(static_cast<double>(width * 4) / form.hint.blockShare),
        plan.period, target);
  plan.depthInBlock.front() = floorDiv(plan.depthInBlock.front(), plan.depthBlocks);

  // Threads that split the rows keep their activations from step to step, but each reads all the weights.
  const int64_t weights = estimate(plan.columns) * depth;
  const int64_t activations = estimate(plan.rows) * (estimate(plan.columns) + depth);
  plan.rowsInnermost = (weights > activations || weights * 4 > target.cacheBytes / 2) != form.hint.swapsOrder;
  const int64_t others = estimate(plan.columnGroups) * loop::estimatePoints(plan.batchAxes);
  // A matrix unit overlaps each tile but the last with an epilogue, so its blocks should not be short.
  const int64_t fewest = plan.matrix ? 3 : plan.tile.vectors;
  int64_t tiles =
      std::clamp(rowTiles * others / kWantedUnits, 2 * fewest, std::max(kMostTilesInBlock, 2 * fewest));
  if (!plan.rowsInnermost)
    tiles = std::min(tiles, std::max(target.cacheBytes / 8 / (plan.tile.rows * depth * 4), fewest));
  // A known number of rows is cut evenly. An unknown one may turn out small, and must still be shared out.
  const int64_t blocks = std::max<int64_t>((rowTiles + tiles / 2) / tiles, 1);
  tiles = plan.rowTiles.isConstant() ? ceilDiv(rowTiles, blocks).value() : std::min(tiles, 2 * fewest);
  plan.tilesInBlock = tiles;
  plan.rowBlocks = ceilDiv(plan.rowTiles, tiles);
  plan.rowCost = rowCostOf(nest, plan.rowAxes);
  const int64_t epilogue = loop::costOf(nest.expressions()) * plan.tile.rows * plan.tile.vectors;
  const double step = plan.tile.cycles() * (plan.matrix ? plan.matrix->instruction.cost : 1);
  plan.cyclesInUnit = tiles * (static_cast<int64_t>(step) * depth + epilogue);
  if (form.condition) {
    const double expected = form.conditionOdds * static_cast<double>(plan.cyclesInUnit);
    plan.cyclesInUnit = std::max(kConditionalCycles, static_cast<int64_t>(expected));
  }
  return plan;
}

}  // namespace ingot::cpu
