#include "passes/loop/weights/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ingot::loop {
namespace {

struct Grid {
  float lowest;
  float highest;

  float levelOf(float value, float scale) const {
    // Adding and subtracting this rounds to the nearest integer without a call.
    constexpr float kRounder = 0x1.8p23F;
    return (std::clamp(value * (std::isnormal(scale) ? 1 / scale : 0), lowest, highest) + kRounder) -
           kRounder;
  }

  /// With few levels, it can pay to clip the extreme or to leave the lowest level unused.
  float scaleFor(std::span<const float> values) const {
    const float extreme = std::ranges::max(values, {}, [](float value) { return std::abs(value); });
    if (lowest == -highest) return extreme / lowest;
    return extreme /
           std::ranges::min(std::array{lowest, lowest + 1, lowest + 0.5F, lowest - 0.5F, lowest - 1}, {},
                            [&](float reach) {
                              const float scale = extreme / reach;
                              float total = 0;
                              for (const float value : values)
                                total += std::pow((levelOf(value, scale) * scale) - value, 2.0F);
                              return total;
                            });
  }
};

}  // namespace

Levels roundToNearest(const Tensor& matrix, const Format& format) {
  const int64_t group = format.group == 0 ? matrix.size(1).value() : format.group;
  const auto highest = static_cast<float>((1 << (format.bits - 1)) - 1);
  const Grid grid{format.zero == 0 ? -highest : static_cast<float>(-format.zero), highest};
  const Levels result{Tensor::allocate(format.element, matrix.sizes()),
                      Tensor::allocate(DType::F32, {matrix.size(0), floorDiv(matrix.size(1), group)})};
  auto* level = result.levels.data<int8_t>();
  const float* first = matrix.data<const float>();
  for (float& scale : std::span(result.scales.data<float>(), result.scales.numel().value())) {
    const std::span values(std::exchange(first, first + group), group);
    const float chosen = scale = grid.scaleFor(values);
    for (const float value : values)
      *level++ = static_cast<int8_t>(static_cast<int>(grid.levelOf(value, chosen)) + format.zero);
  }
  return result;
}

}  // namespace ingot::loop
