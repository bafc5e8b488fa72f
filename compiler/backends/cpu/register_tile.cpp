#include "compiler/backends/cpu/register_tile.h"

#include <algorithm>
#include <bit>

namespace ingot::cpu {
namespace {

/// Each row may need a general register for its address.
constexpr int64_t kMostRows = 8;
/// Independent multiply-adds that keep the units busy.
constexpr int64_t kLatencyCover = 8;
/// Multiply-adds that one trip of the innermost loop should have.
constexpr int64_t kLoopBody = 96;
/// A convolution's row of up to this many taps needs no loop.
constexpr int64_t kWidestWindow = 7;
/// Deeper sums are taken in chunks of half this, which are added up in f64.
constexpr int64_t kLongestF32Chain = 2048;

int64_t unrollFactor(const RegisterTile& tile) {
  if (tile.groupScale) return std::min<int64_t>(tile.depth.back().value(), 8);
  if (tile.period > 1) return tile.period;
  const int64_t most = std::clamp<int64_t>(kLoopBody / (tile.shape.rows * tile.shape.vectors), 1, 8);
  const auto rounded = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
  // These leave steps over, and each copy of the body takes time to compile.
  const int64_t uneven = std::min<int64_t>(rounded, 4);
  if (!tile.depth.back().isConstant()) return uneven;
  const int64_t extent = tile.depth.back().value();
  if (extent <= std::max(most, kWidestWindow)) return extent;
  for (int64_t factor = rounded; 2 * factor > uneven; --factor) {
    if (extent % factor == 0) return factor;
  }
  return uneven;
}

void addStep(Evaluator& evaluator, const RegisterTile& tile, const Shape& step, Values& sums) {
  Values columns;
  evaluator.builder().inOrder([&] {
    for (int64_t vector = 0; vector < tile.shape.vectors; ++vector)
      columns.push_back(tile.right(vector, step));
  });
  if (tile.alongside) tile.alongside(step);
  const WordMultiplier& multiplier = tile.multiplier;
  for (int part = 0; part < multiplier.parts(); ++part) {
    auto sum = sums.begin();
    for (int64_t row = 0; row < tile.shape.rows; ++row) {
      const Value words = multiplier.prepareLeft(
          evaluator.builder().broadcast(tile.left(row, step), evaluator.lanes()), part);
      for (const Value& column : columns) {
        *sum = multiplier.multiplyAdd(words, multiplier.prepareRight(column, part), *sum);
        ++sum;
      }
    }
  }
}

Values addLoops(Evaluator& evaluator, const RegisterTile& tile, const Shape& outer,
                const Values& accumulators) {
  const Sym& extent = tile.depth[outer.size()];
  const auto at = [&](const Sym& position) {
    Shape step = outer;
    step.push_back(position);
    return step;
  };
  if (outer.size() + 1 < tile.depth.size()) {
    return evaluator.repeat(extent, accumulators, [&](const Sym& i, const Values& sums) {
      return addLoops(evaluator, tile, at(i), sums);
    });
  }
  const auto addSteps = [&](const Sym& first, const Sym& trips, int64_t copies, const Values& start) {
    const auto trip = [&](const Sym& i, Values sums) {
      for (int64_t copy = 0; copy < copies; ++copy)
        addStep(evaluator, tile, at(first + i * copies + copy), sums);
      return sums;
    };
    return evaluator.repeat(trips, start, trip, copies);
  };
  const int64_t unrolled = unrollFactor(tile);
  const Sym trips = floorDiv(extent, unrolled);
  return addSteps(trips * unrolled, extent - trips * unrolled, 1, addSteps(0, trips, unrolled, accumulators));
}

Values zeros(Evaluator& evaluator, TileShape shape, Element element) {
  Builder& builder = evaluator.builder();
  return Values(shape.rows * shape.vectors, isFloat(element)
                                                ? builder.real(0, element, evaluator.lanes())
                                                : builder.integer(0, element, evaluator.lanes()));
}

/// The part of `tile` at the steps `outer` of its first loops, and `count` steps of the next from `first` on.
RegisterTile chunkOf(const RegisterTile& tile, const Shape& outer, const Sym& first, const Sym& count) {
  const auto whole = [outer, first](Shape step) {
    step.front() += first;
    step.insert(step.begin(), outer.begin(), outer.end());
    return step;
  };
  RegisterTile chunk = tile;
  chunk.depth.erase(chunk.depth.begin(), chunk.depth.begin() + std::ssize(outer));
  chunk.depth.front() = count;
  chunk.left = [&tile, whole](int64_t row, const Shape& step) { return tile.left(row, whole(step)); };
  chunk.right = [&tile, whole](int64_t vector, const Shape& step) { return tile.right(vector, whole(step)); };
  if (tile.alongside) chunk.alongside = [&tile, whole](const Shape& step) { tile.alongside(whole(step)); };
  return chunk;
}

Values addChunks(Evaluator& evaluator, const RegisterTile& tile, const Shape& outer, const Values& totals) {
  const Sym& extent = tile.depth[outer.size()];
  const int64_t inner = bounds(product(std::span(tile.depth).subspan(outer.size() + 1))).max;
  if (inner > kLongestF32Chain) {
    return evaluator.repeat(extent, totals, [&](const Sym& i, const Values& before) {
      Shape step = outer;
      step.push_back(i);
      return addChunks(evaluator, tile, step, before);
    });
  }
  const int64_t steps = std::max<int64_t>(kLongestF32Chain / 2 / std::max<int64_t>(inner, 1), 1);
  return evaluator.repeat(ceilDiv(extent, steps), totals, [&](const Sym& i, Values before) {
    const RegisterTile chunk = chunkOf(tile, outer, i * steps, min(steps, extent - i * steps));
    const Values sums = addLoops(evaluator, chunk, {}, zeros(evaluator, tile.shape, Element::F32));
    for (size_t k = 0; k < sums.size(); ++k)
      before[k] = before[k] + evaluator.builder().convert(sums[k], Element::F64);
    return before;
  });
}

Values addGroups(Evaluator& evaluator, const RegisterTile& tile) {
  Builder& builder = evaluator.builder();
  return evaluator.repeat(
      tile.depth.front(), zeros(evaluator, tile.shape, Element::F32),
      [&](const Sym& group, const Values& totals) {
        const Shape first = {group, 0};
        const Values starts =
            !tile.groupStart ? zeros(evaluator, tile.shape, Element::I32)
                             : forEachAccumulator(tile.shape, [&](int64_t row, int64_t) {
                                 return builder.broadcast(tile.groupStart(row, first), evaluator.lanes());
                               });
        const Values sums = addLoops(evaluator, tile, {group}, starts);
        return forEachAccumulator(tile.shape, [&](int64_t row, int64_t vector) {
          const int64_t i = (row * tile.shape.vectors) + vector;
          return fma(builder.convert(sums[i], Element::F32), tile.groupScale(row, vector, first), totals[i]);
        });
      });
}

}  // namespace

TileShape TileShape::tallest(const Target& target, int64_t vectors, RegisterUse use) {
  return {.rows = std::clamp<int64_t>(
              (target.vectorRegisters - vectors - use.spare) / vectors / use.accumulators, 1, kMostRows),
          .vectors = vectors};
}

double TileShape::cycles() const {
  constexpr double kLoadCost = 0.25;
  return static_cast<double>(std::max(rows * vectors, kLatencyCover)) +
         kLoadCost * static_cast<double>(rows + vectors);
}

double TileShape::cycles(int64_t totalRows) const {
  const int64_t tiles = std::max<int64_t>((totalRows + rows - 1) / rows, 1);
  const int64_t taller = totalRows % tiles;
  return static_cast<double>(taller) * TileShape{totalRows / tiles + 1, vectors}.cycles() +
         static_cast<double>(tiles - taller) * TileShape{totalRows / tiles, vectors}.cycles();
}

Values accumulate(Evaluator& evaluator, const RegisterTile& tile) {
  if (tile.groupScale) return addGroups(evaluator, tile);
  const Element element = tile.multiplier.accumulator();
  if (!isFloat(element) || bounds(product(tile.depth)).max <= kLongestF32Chain)
    return addLoops(evaluator, tile, {}, zeros(evaluator, tile.shape, element));
  Values totals = addChunks(evaluator, tile, {}, zeros(evaluator, tile.shape, Element::F64));
  for (Value& total : totals) total = evaluator.builder().convert(total, Element::F32);
  return totals;
}

Values forEachAccumulator(TileShape shape, const std::function<Value(int64_t row, int64_t vector)>& make) {
  Values values;
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t vector = 0; vector < shape.vectors; ++vector) values.push_back(make(row, vector));
  }
  return values;
}

}  // namespace ingot::cpu
