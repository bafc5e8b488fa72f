#include "compiler/cpu/register_tile.h"

#include <algorithm>

namespace ingot::cpu {
namespace {

/// Each row may need a general register for its address.
constexpr int64_t kMostRows = 8;
/// Independent multiply-adds that keep the units busy.
constexpr int64_t kLatencyCover = 8;
/// Multiply-adds that one trip of the innermost loop should have.
constexpr int64_t kLoopBody = 48;

int64_t unrollFactor(const RegisterTile& tile) {
  if (!tile.depth.back().isConstant()) return 1;
  const int64_t extent = tile.depth.back().value();
  int64_t factor = std::clamp<int64_t>(kLoopBody / (tile.shape.rows * tile.shape.vectors), 1, 4);
  if (extent <= 4) return extent;
  while (extent % factor != 0) --factor;
  return factor;
}

void addStep(Evaluator& evaluator, const RegisterTile& tile, const Shape& step, Values& sums) {
  Values columns;
  for (int64_t vector = 0; vector < tile.shape.vectors; ++vector) columns.push_back(tile.right(vector, step));
  if (tile.alongside) tile.alongside(step);
  auto sum = sums.begin();
  for (int64_t row = 0; row < tile.shape.rows; ++row) {
    const Value scalar = evaluator.builder().broadcast(tile.left(row, step), evaluator.lanes());
    for (const Value& column : columns) {
      *sum = fma(scalar, column, *sum);
      ++sum;
    }
  }
}

Values addLoops(Evaluator& evaluator, const RegisterTile& tile, const Shape& outer,
                const Values& accumulators) {
  const bool innermost = outer.size() + 1 == tile.depth.size();
  const int64_t unrolled = innermost ? unrollFactor(tile) : 1;
  return evaluator.repeat(floorDiv(tile.depth[outer.size()], unrolled), accumulators,
                          [&](const Sym& i, Values sums) {
                            Shape step = outer;
                            step.push_back(i * unrolled);
                            if (!innermost) return addLoops(evaluator, tile, step, sums);
                            for (int64_t copy = 0; copy < unrolled; ++copy, step.back() += 1)
                              addStep(evaluator, tile, step, sums);
                            return sums;
                          });
}

}  // namespace

TileShape TileShape::tallest(const Target& target, int64_t vectors) {
  return {.rows = std::clamp<int64_t>((target.vectorRegisters - vectors - 1) / vectors, 1, kMostRows),
          .vectors = vectors};
}

double TileShape::cycles() const {
  constexpr double kLoadCost = 0.25;
  return static_cast<double>(std::max(rows * vectors, kLatencyCover)) +
         kLoadCost * static_cast<double>(rows + vectors);
}

double TileShape::cycles(int64_t totalRows) const {
  const int64_t whole = totalRows / rows;
  const int64_t rest = totalRows % rows;
  return static_cast<double>(whole) * cycles() + (rest > 0 ? TileShape{rest, vectors}.cycles() : 0);
}

Values accumulate(Evaluator& evaluator, const RegisterTile& tile, const Values& accumulators) {
  return addLoops(evaluator, tile, {}, accumulators);
}

Values forEachAccumulator(TileShape shape, const std::function<Value(int64_t row, int64_t vector)>& make) {
  Values values;
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t vector = 0; vector < shape.vectors; ++vector) values.push_back(make(row, vector));
  }
  return values;
}

}  // namespace ingot::cpu
