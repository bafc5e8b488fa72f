// The terms of an interpolation, which resizing and sampling share.
#pragma once

#include "ir/dispatch/functions.h"
#include "ir/ops/promotion.h"

namespace ingot::ops {

/// One term of an interpolation along one dimension. Positions are whole numbers held as floats.
struct Tap {
  Tensor position;
  Tensor weight;
};
using Taps = std::vector<Tap>;

/// Keys' cubic convolution kernel, at distances up to 1 and from 1 to 2.
inline Tensor nearCubicWeight(const Tensor& d, double a) { return ((((a + 2) * d) - (a + 3)) * d * d) + 1; }
inline Tensor farCubicWeight(const Tensor& d, double a) { return (((((d - 5) * d) + 8) * d) - 4) * a; }

inline Taps linearTaps(const Tensor& point) {
  const Tensor first = floor(point);
  const Tensor fraction = point - first;
  return {{first, 1 - fraction}, {first + 1, fraction}};
}

inline Taps cubicTaps(const Tensor& point) {
  constexpr double kSharpness = -0.75;
  const Tensor first = floor(point);
  const Tensor fraction = point - first;
  return {{first - 1, farCubicWeight(fraction + 1, kSharpness)},
          {first, nearCubicWeight(fraction, kSharpness)},
          {first + 1, nearCubicWeight(1 - fraction, kSharpness)},
          {first + 2, farCubicWeight((1 - fraction) + 1, kSharpness)}};
}

inline Tensor indexWithin(const Tensor& position, const Sym& size) {
  return clamp(convert(position, DType::I64), 0, size - 1);
}

}  // namespace ingot::ops
