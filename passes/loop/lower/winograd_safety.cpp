#include "passes/loop/lower/winograd_safety.h"

#include <algorithm>
#include <cmath>

namespace ingot::loop {
namespace {

constexpr int64_t kTaps = kWinogradWindow * kWinogradWindow;
/// A filter has few bits if they fit a fixed-point number of this width.
constexpr int kFewBits = 16;
/// A filter has many zeros from one in this many on.
constexpr int64_t kZeroRatio = 16;
/// Far enough from the ends of f32 that no transform overflows before an energy does.
constexpr double kLargestWeight = 0x1p40;
constexpr double kSmallestGain = 0x1p-40;
/// The rounding error of a tile follows its largest window, so this lets that of an output grow 16 times.
constexpr double kEnergyRatio = 256;
/// Windows are compared in squares of this side. Then some window lacks any given pixel.
constexpr int64_t kCompared = kWinogradWindow + 1;

bool mayBeExact(std::span<const float> filter) {
  float largest = 0;
  for (const float weight : filter) largest = std::max(largest, std::abs(weight));
  // Weight decay leaves dead filters, which give zero by either method.
  if (largest < 0x1p-100F) return false;
  if (std::ranges::count(filter, 0.0F) * kZeroRatio >= std::ssize(filter)) return true;
  const float steps = std::ldexp(1.0F, kFewBits - 1 - std::ilogb(largest));
  return std::ranges::all_of(filter,
                             [&](float weight) { return std::trunc(weight * steps) == weight * steps; });
}

/// For each input channel, the norm of its weights: how much of it reaches the outputs.
Tensor gainsOf(const Tensor& filters) {
  const int64_t channels = filters.size(1).value();
  std::vector<double> squares(channels);
  const float* weight = filters.data<const float>();
  for (int64_t output = 0; output < filters.size(0).value(); ++output) {
    for (double& total : squares) {
      for (int64_t tap = 0; tap < kTaps; ++tap, ++weight) total += static_cast<double>(*weight) * *weight;
    }
  }
  const Tensor gains = Tensor::allocate(DType::F32, {channels});
  std::ranges::transform(squares, gains.data<float>(), [](double total) {
    return static_cast<float>(std::max(std::sqrt(total), kSmallestGain));
  });
  return gains;
}

/// Combines `term(row, column)` over a square.
Expr overSquare(ScalarOp op, int64_t side, const std::function<Expr(int64_t row, int64_t column)>& term) {
  Expr total = term(0, 0);
  for (int64_t k = 1; k < side * side; ++k) total = Expr::apply(op, {total, term(k / side, k % side)});
  return total;
}

/// For each output pixel, the sum of the squares of the inputs in its window, each weighted by its gain.
Lowered windowEnergies(Lowering& lowering, const Lowered& input, const Tensor& filters) {
  const Shape& image = input.sizes();
  const Shape& sizes = lowering.node->meta().sizes;
  const BufferId gains = lowering.program.add({.role = Buffer::Role::Weight,
                                               .name = lowering.node->name + ".gains",
                                               .sizes = {image[1]},
                                               .data = gainsOf(filters)});
  const Lowered pixels = lowering.reduce(
      DType::F32, {image[0], image[2], image[3]}, {image[1]}, Combiner::Sum,
      [&](const Shape& i, const Shape& r) {
        const Expr weighted =
            Expr::apply(ScalarOp::Mul, {input.at({i[0], r[0], i[1], i[2]}), lowering.program.load(gains, r)});
        return Expr::apply(ScalarOp::Mul, {weighted, weighted});
      });
  return lowering.contentsOf(
      lowering.compute(DType::F32, {sizes[0], sizes[2], sizes[3]}, [&](const Shape& i) {
        return overSquare(ScalarOp::Add, kWinogradWindow, [&](int64_t row, int64_t column) {
          return pixels.at({i[0], i[1] + row, i[2] + column});
        });
      }));
}

}  // namespace

bool suitsWinograd(const Tensor& filters) {
  const std::span all(filters.data<const float>(), filters.numel().value());
  if (!std::ranges::all_of(all, [](float weight) { return std::abs(weight) < kLargestWeight; })) return false;
  const size_t length = filters.size(1).value() * kTaps;
  for (size_t first = 0; first < all.size(); first += length) {
    if (mayBeExact(all.subspan(first, length))) return false;
  }
  return true;
}

Lowered findUnsafeTiles(Lowering& lowering, const Lowered& input, const Tensor& filters, int64_t tile) {
  const Lowered energies = windowEnergies(lowering, input, filters);
  const Shape& sizes = energies.sizes();
  const Shape tiles = {sizes[0], ceilDiv(sizes[1], tile), ceilDiv(sizes[2], tile)};
  return lowering.contentsOf(lowering.compute(DType::Bool, tiles, [&](const Shape& i) {
    // The square covers the tile, and moves inwards at the end of the image.
    const auto position = [&](size_t dim, int64_t offset) {
      return max(min(i[dim] * tile, sizes[dim] - kCompared) + offset, 0);
    };
    const auto energy = [&](int64_t row, int64_t column) {
      return energies.at({i[0], position(1, row), position(2, column)});
    };
    const Expr allowed = Expr::apply(ScalarOp::Mul, {overSquare(ScalarOp::Min, kCompared, energy),
                                                     Expr::constant(kEnergyRatio, DType::F32)});
    // A difference, because that of two infinities is NaN.
    const Expr excess = Expr::apply(ScalarOp::Sub, {overSquare(ScalarOp::Max, kCompared, energy), allowed});
    return Expr::apply(ScalarOp::Not, {Expr::apply(ScalarOp::Le, {excess, Expr::constant(0, DType::F32)})});
  }));
}

}  // namespace ingot::loop
