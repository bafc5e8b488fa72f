// Sampling images at given points.
#include "ir/ops/families.h"
#include "ir/ops/taps.h"

namespace ingot::ops {
namespace {

Tensor isInside(const Tensor& position, const Sym& size) { return ge(position, 0) & lt(position, size); }

/// `grid_sample`, whose modes arrive as these numbers.
struct Sampler {
  enum class Mode : uint8_t { Linear, Nearest, Cubic };
  enum class Outside : uint8_t { Zeros, Border, Reflection };
  Mode mode;
  Outside outside;
  bool alignCorners;
  /// PyTorch's kernels for images and for volumes treat a point that is not finite differently.
  bool inVolume;

  Tensor broughtInside(Tensor point, const Sym& size) const {
    if (outside == Outside::Zeros) return point;
    if (outside == Outside::Reflection) {
      const double edge = alignCorners ? 0 : -0.5;
      const Sym span = max(alignCorners ? size - 1 : size, 1);
      point = span - abs((abs(point - edge) % (2 * span)) - span) + edge;
    }
    return where(isNan(point), inVolume ? size - 1 : 0, clamp(point, 0, size - 1));
  }

  /// `normalized` is -1 and 1 at the image's edges.
  Taps tapsAt(const Tensor& normalized, const Sym& size) const {
    const Tensor point =
        alignCorners ? (normalized + 1) / 2 * (size - 1) : (((normalized + 1) * size) - 1) / 2;
    if (mode == Mode::Nearest) return {{round(broughtInside(point, size)), 1}};
    Taps taps = mode == Mode::Linear ? linearTaps(broughtInside(point, size)) : cubicTaps(point);
    for (Tap& tap : taps) {
      if (mode == Mode::Cubic) {
        tap.position = broughtInside(tap.position, size);
      } else if (inVolume) {
        tap.weight = where(isInside(tap.position, size), tap.weight, 0);
      }
    }
    return taps;
  }
};

/// Sums over the taps of the dimensions that `coordinates` does not cover yet. Those are `inside` the image.
// NOLINTNEXTLINE(misc-no-recursion): once for each dimension.
Tensor sumTaps(const Tensor& x, const std::vector<Taps>& taps, const Tensors& coordinates,
               const Tensor& inside) {
  const int64_t dim = std::ssize(coordinates);
  if (dim == x.rank()) return where(inside, prim::gather(x, coordinates, false), 0);
  Tensor result;
  for (const Tap& tap : taps[dim - 2]) {
    Tensors longer = coordinates;
    longer.push_back(indexWithin(tap.position, x.size(dim)));
    const Tensor hits = isInside(tap.position, x.size(dim));
    const Tensor term = sumTaps(x, taps, longer, inside.defined() ? inside & hits : hits) * tap.weight;
    result = result.defined() ? result + term : term;
  }
  return result;
}

Tensor sampleGrid(const Tensor& input, const Tensor& grid, int64_t mode, int64_t outside, bool alignCorners) {
  requireFloat(input);
  requireSameType(input, "the input", grid, "the grid");
  requireMinRank(input, 4);
  requireRank(grid, input.rank(), "the grid");
  const int64_t count = input.rank() - 2;
  requireSizes(grid, replaced(replaced(grid.sizes(), 0, input.size(0)), count + 1, count), "the grid");
  if (mode < 0 || mode > 2 || outside < 0 || outside > 2)
    fail("the modes must be 0, 1 or 2 but are {} and {}", mode, outside);
  const Sampler sampler{static_cast<Sampler::Mode>(mode), static_cast<Sampler::Outside>(outside),
                        alignCorners, count == 3};
  std::vector<Taps> taps;
  for (int64_t i = 0; i < count; ++i) {
    taps.push_back(sampler.tapsAt(unsqueeze(select(widen(grid), -1, count - 1 - i), 1), input.size(2 + i)));
  }
  return inFormat(
      convert(sumTaps(widen(input), taps, {coordinate(input, 0), coordinate(input, 1)}, {}), input.dtype()));
}

Tensor affineGrid(const Tensor& theta, const Shape& sizes, bool alignCorners) {
  const int64_t count = std::ssize(sizes) - 2;
  if (count != 2 && count != 3) fail("the size must have 4 or 5 values but is {}", toString(sizes));
  requireFloat(theta, "theta");
  requireSizes(theta, {sizes[0], count, count + 1}, "theta");
  const Tensor columns =
      reshape(widen(theta), joined(joined({sizes[0]}, Shape(count, 1)), {count, count + 1}));
  Tensor grid = select(columns, -1, count);
  for (int64_t i = 0; i < count; ++i) {
    const Sym& size = sizes[2 + i];
    const Tensor centered = convert((2 * arange(size, theta.device())) - (size - 1), columns.dtype());
    const Tensor axis = centered / (alignCorners ? max(size - 1, 1) : size);
    grid = grid + (along(axis, 1 + i, count + 2) * select(columns, -1, count - 1 - i));
  }
  return inFormat(convert(grid, theta.dtype()));
}

}  // namespace

void addSamplingOperators(OperatorTable& table) {
  table.add(
      "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners) -> Tensor",
      sampleGrid);
  table.add(
      "aten::grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners) -> Tensor",
      sampleGrid);
  table.add(
      "aten::grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners) -> Tensor",
      sampleGrid);
  table.add("aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
            affineGrid);
}

}  // namespace ingot::ops
