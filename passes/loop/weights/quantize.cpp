#include "passes/loop/weights/quantize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/primitives/primitives.h"
#include "ir/support/parallel.h"

namespace ingot::loop {
namespace {

/// Columns that are worked on side by side, so that the compiler can use vectors without regrouping sums.
constexpr size_t kBlock = 32;
using Block = std::array<float, kBlock>;

float largestMagnitude(std::span<const float> values) {
  // As integers, where NaN is the largest of all.
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

/// The bf16 value next to it, away from zero.
float asStoredScale(float scale) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + 0xffffU) & 0xffff0000U);
}
float inverseOf(float scale) { return std::abs(scale) >= 0x1p-126F ? 1 / scale : 0; }

float nearestLevel(float value, float lowest, float highest) {
  // Adding and subtracting this rounds to the nearest integer without a call.
  constexpr float kRounder = 0x1.8p23F;
  return (std::min(std::max(value, lowest), highest) + kRounder) - kRounder;
}

/// Of the bf16 scales around `least`, the one that happens to round a group best. That saves a fifth of the
/// error.
float luckiestScale(std::span<const float> values, float least, float highest) {
  constexpr size_t kTries = 8;
  const uint32_t first = std::bit_cast<uint32_t>(asStoredScale(least));
  if (inverseOf(least / 2) == 0) return std::bit_cast<float>(first);
  std::array<float, kTries> scales{};
  std::array<float, kTries> inverses{};
  for (uint32_t i = 0; i < kTries; ++i) {
    scales[i] = std::bit_cast<float>(first + ((i - 1) << 16U));
    inverses[i] = 1 / scales[i];
  }
  std::array<float, kTries> errors{};
  for (const float value : values) {
    for (size_t i = 0; i < kTries; ++i) {
      const float error = (value * inverses[i]) - nearestLevel(value * inverses[i], -highest, highest);
      errors[i] += error * error;
    }
  }
  for (size_t i = 0; i < kTries; ++i) errors[i] *= (scales[i] / least) * (scales[i] / least);
  return scales[std::ranges::min_element(errors) - errors.begin()];
}

/// A matrix and its levels and scales, while these are found.
struct Workspace {
  Workspace(const Tensor& matrix, const Format& format)
      : columns(matrix.size(0).value()),
        depth(matrix.size(1).value()),
        group(format.group == 0 ? depth : format.group),
        highest(static_cast<float>((1 << (format.bits - format.spareBits - 1)) - 1)),
        values(matrix.data<const float>()),
        result{Tensor::allocate(DType::I8, matrix.sizes()),
               Tensor::allocate(DType::F32, {columns, depth / group})},
        levels(result.levels.data<int8_t>()),
        scales(result.scales.data<float>()) {}

  void forEachBlock(const std::function<void(size_t first, size_t count)>& work) const {
    inParallel((columns + kBlock - 1) / kBlock,
               [&](size_t block) { work(block * kBlock, std::min(kBlock, columns - (block * kBlock))); });
  }

  Levels withShortScales() const {
    return {result.levels, prim::map(ScalarOp::Cast, {result.scales}, DType::BF16)};
  }

  size_t columns;
  size_t depth;
  size_t group;
  float highest;
  const float* values;
  Levels result;
  int8_t* levels;
  float* scales;
};

/// Tries scales that put each column's extreme near the lowest level, and refits each to the levels it gave.
Block searchScales(std::span<const Block> rows, std::span<const float> importance, float highest) {
  Block extremes{};
  for (const Block& row : rows) {
    for (size_t i = 0; i < kBlock; ++i)
      extremes[i] = std::abs(row[i]) > std::abs(extremes[i]) ? row[i] : extremes[i];
  }
  Block best{};
  Block bestGains{};
  for (const float reach : {-1.0F, -0.6F, -0.3F, 0.0F, 0.3F, 0.6F, 1.0F, 1.5F}) {
    Block inverses{};
    Block products{};
    Block squares{};
    for (size_t i = 0; i < kBlock; ++i) inverses[i] = -(highest + 1 + reach) * inverseOf(extremes[i]);
    for (size_t k = 0; k < rows.size(); ++k) {
      for (size_t i = 0; i < kBlock; ++i) {
        const float level = nearestLevel(rows[k][i] * inverses[i], -highest - 1, highest);
        products[i] += importance[k] * level * (rows[k][i] * inverses[i]);
        squares[i] += importance[k] * level * level;
      }
    }
    for (size_t i = 0; i < kBlock; ++i) {
      // How much of the group's energy the best scale for these levels keeps, relative to the extreme's.
      const float gain =
          products[i] * products[i] / squares[i] / ((highest + 1 + reach) * (highest + 1 + reach));
      if (gain > bestGains[i])
        std::tie(best[i], bestGains[i]) =
            std::pair(asStoredScale(products[i] / squares[i] / inverses[i]), gain);
    }
  }
  return best;
}

/// The order in which weights are rounded, the most important first, and how each makes up for those before.
struct Feedback {
  Feedback(const Tensor& gram, size_t depth) : order(depth), importance(depth, 1) {
    std::iota(order.begin(), order.end(), 0);
    if (!gram.defined()) return;
    const float* sums = gram.data<const float>();
    double mean = 0;
    for (size_t k = 0; k < depth; ++k)
      mean += static_cast<double>(sums[(k * depth) + k]) / static_cast<double>(depth);
    if (!(mean > 0)) return;
    // Damping keeps a direction that the samples lack from seeming free.
    constexpr double kDamping = 0.01;
    for (size_t k = 0; k < depth; ++k)
      importance[k] = static_cast<float>((sums[(k * depth) + k] / mean) + kDamping);
    std::ranges::sort(order, {}, [&](size_t k) { return std::pair(-importance[k], k); });
    factors.resize(depth * depth);
    for (size_t k = 0; k < depth; ++k) {
      for (size_t j = 0; j < k; ++j)
        factors[(k * depth) + j] = static_cast<float>(sums[(order[k] * depth) + order[j]] / mean);
      factors[(k * depth) + k] = importance[order[k]];
    }
    factorize(depth);
  }

  /// `L^T D L` from the last row up. Row `k` of L then says how much of each earlier error weight `k` takes.
  void factorize(size_t depth) {
    for (size_t k = depth; k-- > 0;) {
      pollInterruption();
      float* row = &factors[k * depth];
      for (size_t later = k + 1; later < depth; ++later) {
        const float* done = &factors[later * depth];
        const float weight = done[k] * done[later];
        for (size_t j = 0; j <= k; ++j) row[j] -= weight * done[j];
      }
      row[k] = std::max(row[k], 1e-4F);
      for (size_t j = 0; j < k; ++j) row[j] /= row[k];
    }
  }

  std::vector<size_t> order;
  std::vector<float> importance;
  /// Empty without a Gram matrix.
  std::vector<float> factors;
};

/// The step of which every value is exactly a small multiple.
std::optional<float> commonStep(std::span<const float> values, float highest) {
  float smallest = INFINITY;
  for (const float value : values) smallest = value == 0 ? smallest : std::min(smallest, std::abs(value));
  if (std::isinf(smallest)) return 0;
  const float largest = largestMagnitude(values);
  for (int level = 1; static_cast<float>(level) * largest < (highest + 1.5F) * smallest; ++level) {
    const float guess = smallest / static_cast<float>(level);
    for (const float step : {guess, std::nextafter(guess, 0.0F), std::nextafter(guess, INFINITY), -guess}) {
      if (std::ranges::all_of(values, [&](float value) {
            return nearestLevel(value / step, -highest - 1, highest) * step == value;
          }))
        return step;
    }
  }
  return std::nullopt;
}

}  // namespace

Levels roundToNearest(const Tensor& matrix, const Format& format, const InputPlan& /*plan*/) {
  const Workspace work(matrix, format);
  work.forEachBlock([&, group = work.group, highest = work.highest](size_t first, size_t count) {
    for (size_t start = first * work.depth; start < (first + count) * work.depth; start += group) {
      const std::span values(work.values + start, group);
      const float scale = largestMagnitude(values) / highest;
      const float inverse = inverseOf(work.scales[start / group] =
                                          format.group == 0 ? scale : luckiestScale(values, scale, highest));
      std::ranges::transform(values, work.levels + start, [=](float value) {
        return static_cast<int8_t>(nearestLevel(value * inverse, -highest, highest));
      });
    }
  });
  return format.group == 0 ? work.result : work.withShortScales();
}

void balanceWindows(const Tensor& matrix, const Format& format, size_t channels, const Levels& rounded) {
  const size_t depth = matrix.size(1).value();
  const int highest = (1 << (format.bits - format.spareBits - 1)) - 1;
  inParallel(matrix.size(0).value(), [&](size_t column) {
    const float* values = matrix.data<const float>() + (column * depth);
    int8_t* levels = rounded.levels.data<int8_t>() + (column * depth);
    const float inverse = inverseOf(rounded.scales.data<const float>()[column]);
    const auto errorAt = [&](size_t k) { return (values[k] * inverse) - static_cast<float>(levels[k]); };
    for (size_t channel = 0; channel < channels; ++channel) {
      float total = 0;
      for (size_t k = channel; k < depth; k += channels) total += errorAt(k);
      const int step = total < 0 ? -1 : 1;
      const auto sign = static_cast<float>(step);
      for (auto moves = std::lround(total * sign); moves > 0; --moves) {
        size_t worst = channel;
        for (size_t k = channel; k < depth; k += channels)
          worst = errorAt(k) * sign > errorAt(worst) * sign ? k : worst;
        levels[worst] = static_cast<int8_t>(std::clamp(levels[worst] + step, -highest, highest));
      }
    }
  });
}

Levels searchAndCompensate(const Tensor& matrix, const Format& format, const InputPlan& plan) {
  const Workspace work(matrix, format);
  const size_t depth = work.depth;
  const Feedback feedback(plan.gram, depth);
  work.forEachBlock([&](size_t first, size_t count) {
    std::vector<Block> rows(depth);
    for (size_t i = 0; i < count; ++i) {
      for (size_t k = 0; k < depth; ++k) rows[k][i] = work.values[((first + i) * depth) + k];
    }
    std::vector<Block> scales;
    for (size_t k = 0; k < depth; k += work.group)
      scales.push_back(searchScales(std::span(rows).subspan(k, work.group),
                                    std::span(feedback.importance).subspan(k), work.highest));
    std::vector<Block> errors(depth);
    for (size_t place = 0; place < depth; ++place) {
      const size_t k = feedback.order[place];
      Block wanted = rows[k];
      for (size_t earlier = 0; !feedback.factors.empty() && earlier < place; ++earlier) {
        const float share = feedback.factors[(place * depth) + earlier];
        for (size_t i = 0; i < kBlock; ++i) wanted[i] += share * errors[earlier][i];
      }
      const Block& scale = scales[k / work.group];
      Block levels{};
      for (size_t i = 0; i < kBlock; ++i) {
        levels[i] = nearestLevel(wanted[i] * inverseOf(scale[i]), -work.highest - 1, work.highest);
        errors[place][i] = rows[k][i] - (levels[i] * scale[i]);
      }
      for (size_t i = 0; i < count; ++i)
        work.levels[((first + i) * depth) + k] = static_cast<int8_t>(levels[i]);
    }
    for (size_t i = 0; i < count * scales.size(); ++i)
      work.scales[(first * scales.size()) + i] = scales[i % scales.size()][i / scales.size()];
  });
  return work.withShortScales();
}

std::optional<Levels> recoverLevels(const Tensor& matrix, const Format& format) {
  const Workspace work(matrix, format);
  for (size_t start = 0; start < work.columns * work.depth; start += work.group) {
    const std::span values(work.values + start, work.group);
    const auto step = commonStep(values, work.highest);
    if (!step) return std::nullopt;
    work.scales[start / work.group] = *step;
    std::ranges::transform(values, work.levels + start, [&](float value) {
      return static_cast<int8_t>(value == 0 ? 0
                                            : nearestLevel(value / *step, -work.highest - 1, work.highest));
    });
  }
  return work.result;
}

bool isFinite(const Tensor& matrix) {
  return std::isfinite(largestMagnitude({matrix.data<const float>(), matrix.bytes().size() / sizeof(float)}));
}

}  // namespace ingot::loop
