// Resizing images and sampling them at given points.
#include <array>
#include <cmath>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothLinear, SmoothCubic };

constexpr bool isNearest(Filter filter) { return filter <= Filter::NearestExact; }

/// One term of an interpolation along one dimension. Positions are whole numbers held as floats.
struct Tap {
  Tensor position;
  Tensor weight;
};
using Taps = std::vector<Tap>;

/// Keys' cubic convolution kernel.
Tensor cubicWeight(const Tensor& offset, double a) {
  const Tensor d = abs(offset);
  const Tensor inner = ((((a + 2) * d) - (a + 3)) * d * d) + 1;
  const Tensor outer = (((((d - 5) * d) + 8) * d) - 4) * a;
  return where(lt(d, 1), inner, where(lt(d, 2), outer, 0));
}

Taps linearTaps(const Tensor& point) {
  const Tensor first = floor(point);
  const Tensor fraction = point - first;
  return {{first, 1 - fraction}, {first + 1, fraction}};
}

Taps cubicTaps(const Tensor& point) {
  const Tensor first = floor(point);
  Taps taps;
  for (const int offset : {-1, 0, 1, 2})
    taps.push_back({first + offset, cubicWeight(point - first - offset, -0.75)});
  return taps;
}

Tensor indexWithin(const Tensor& position, const Sym& size) {
  return clamp(convert(position, DType::I64), 0, size - 1);
}

/// One dimension's change of size.
struct Resize {
  Sym input;
  Sym output;
  std::optional<double> factor;
  bool alignCorners = false;

  /// Input elements for each output element, rounded as PyTorch rounds it.
  Tensor step(DType type) const {
    if (alignCorners) return convert(input - 1, type) / max(output - 1, 1);
    return factor > 0 ? convert(1 / factor.value_or(1), type) : convert(input, type) / output;
  }
};

/// Antialiasing widens the filter by the factor by which the image shrinks.
Taps smoothTaps(const Tensor& outputs, const Resize& resize, Filter filter) {
  const Tensor step = resize.step(outputs.dtype());
  const Tensor widening = maximum(step, 1);
  const int radius = filter == Filter::SmoothLinear ? 1 : 2;
  const Tensor center = step * (outputs + 0.5);
  const Tensor first = maximum(floor(center - (widening * radius) + 0.5), 0);
  const int64_t longest = (2 * radius * (ceilDiv(resize.input, max(resize.output - 1, 1)).value())) + 1;
  Taps taps;
  Tensor total = 0;
  for (int64_t i = 0; i < std::min(longest, resize.input.value()); ++i) {
    const Tensor position = first + i;
    const Tensor offset = (position - center + 0.5) / widening;
    const Tensor weight = radius == 1 ? relu(1 - abs(offset)) : cubicWeight(offset, -0.5);
    taps.push_back({position, where(lt(position, resize.input), weight, 0)});
    total = total + taps.back().weight;
  }
  for (Tap& tap : taps) tap.weight = where(eq(total, 0), 0, tap.weight / total);
  return taps;
}

Tensor resizeNearest(const Tensor& x, int64_t dim, const Resize& resize, Filter filter) {
  const std::optional<Sym> copies = exactDiv(resize.output, resize.input);
  if (copies && (!resize.factor || Scalar(*copies).is(*resize.factor))) {
    return call("aten.repeat_interleave.self_int", {x, *copies, dim}).toTensor();
  }
  const Tensor outputs = convert(arange(resize.output, x.device()), DType::F32);
  const Tensor point = resize.step(DType::F32) * (filter == Filter::Nearest ? outputs : outputs + 0.5);
  return indexSelect(x, dim, indexWithin(point, resize.input));
}

Tensor resizeFiltered(const Tensor& x, int64_t dim, const Resize& resize, Filter filter) {
  if (resize.input == resize.output && filter != Filter::Cubic) return x;
  const Tensor outputs = convert(arange(resize.output, x.device()), x.dtype());
  const Tensor step = resize.step(x.dtype());
  const Tensor point = resize.alignCorners ? step * outputs : (step * (outputs + 0.5)) - 0.5;
  Taps taps;
  if (filter == Filter::Linear) {
    taps = linearTaps(maximum(point, 0));
  } else {
    taps = filter == Filter::Cubic ? cubicTaps(point) : smoothTaps(outputs, resize, filter);
  }
  Tensor result;
  for (const Tap& tap : taps) {
    const Tensor term =
        indexSelect(x, dim, indexWithin(tap.position, resize.input)) * along(tap.weight, dim, x.rank());
    result = result.defined() ? result + term : term;
  }
  return result;
}

Sym scaledSize(const Sym& size, double factor) {
  if (size.isConstant()) return Scalar(static_cast<double>(size.value()) * factor).toSym();
  constexpr int kDenominator = 1024;
  const double numerator = factor * kDenominator;
  if (numerator != std::floor(numerator))
    fail("scaling the symbolic size {} by {} is not supported; give the output size", size.str(), factor);
  return floorDiv(size * Scalar(numerator).toSym(), kDenominator);
}

/// Either of `sizes` and `factors` may be None; otherwise each has one item for each spatial dimension.
Tensor resizeImages(Filter filter, size_t count, const Tensor& self, const Arg& sizes, const Arg& factors,
                    bool alignCorners) {
  requireRank(self, 2 + static_cast<int64_t>(count));
  if (!isNearest(filter)) requireFloat(self);
  for (const Arg& list : {sizes, factors}) {
    if (!list.isNone() && list.toList().size() != count)
      fail("expected {} sizes or scale factors but got {}", count, list.toList().size());
  }
  Tensor x = isNearest(filter) ? self : widen(self);
  for (size_t i = count; i-- > 0;) {
    const int64_t dim = 2 + static_cast<int64_t>(i);
    Resize resize{.input = x.size(dim), .alignCorners = alignCorners};
    if (!factors.isNone() && !factors.toList()[i].isNone()) resize.factor = factors.toList()[i].toDouble();
    resize.output =
        sizes.isNone() ? scaledSize(resize.input, resize.factor.value_or(0)) : sizes.toList()[i].toSym();
    require(isLess(0, min(resize.input, resize.output)), "cannot resize {} elements to {}",
            resize.input.str(), resize.output.str());
    x = isNearest(filter) ? resizeNearest(x, dim, resize, filter) : resizeFiltered(x, dim, resize, filter);
  }
  return fresh(convert(x, self.dtype()), suggestedFormat(self));
}

void addResize(OperatorTable& table, std::string_view name, Filter filter, size_t count) {
  const bool aligns = !isNearest(filter);
  const std::string_view corners = aligns ? "bool align_corners, " : "";
  constexpr std::array kScales = {"float? scales=None", "float? scales_h=None, float? scales_w=None",
                                  "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  table.addUntyped(
      fmt::format("aten::{}.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) -> Tensor",
                  name, corners),
      [=](const Args& args) {
        return resizeImages(filter, count, args[0].toTensor(), args[1], args.back(),
                            aligns && args[2].toBool());
      });
  table.addUntyped(fmt::format("aten::{}(Tensor self, SymInt[{}] output_size, {}{}) -> Tensor", name, count,
                               corners, kScales.at(count - 1)),
                   [=](const Args& args) {
                     const Args factors(args.begin() + (aligns ? 3 : 2), args.end());
                     return resizeImages(filter, count, args[0].toTensor(), args[1], factors,
                                         aligns && args[2].toBool());
                   });
}

/// `grid_sample`, whose modes arrive as these numbers.
struct Sampler {
  enum class Mode : uint8_t { Linear, Nearest, Cubic };
  enum class Outside : uint8_t { Zeros, Border, Reflection };
  Mode mode;
  Outside outside;
  bool alignCorners;

  Tensor broughtInside(Tensor point, const Sym& size) const {
    if (outside == Outside::Zeros) return point;
    if (outside == Outside::Reflection) {
      const double edge = alignCorners ? 0 : -0.5;
      const Sym span = max(alignCorners ? size - 1 : size, 1);
      point = span - abs((abs(point - edge) % (2 * span)) - span) + edge;
    }
    return clamp(point, 0, size - 1);
  }

  /// `normalized` is -1 and 1 at the image's edges.
  Taps tapsAt(const Tensor& normalized, const Sym& size) const {
    const Tensor point =
        alignCorners ? (normalized + 1) / 2 * (size - 1) : (((normalized + 1) * size) - 1) / 2;
    if (mode == Mode::Nearest) return {{round(broughtInside(point, size)), 1}};
    if (mode == Mode::Linear) return linearTaps(broughtInside(point, size));
    Taps taps = cubicTaps(point);
    for (Tap& tap : taps) tap.position = broughtInside(tap.position, size);
    return taps;
  }
};

/// Sums over the taps of the dimensions that `coordinates` does not cover yet.
Tensor sumTaps(const Tensor& x, const std::vector<Taps>& taps,
               const Tensors& coordinates) {  // NOLINT(misc-no-recursion)
  const int64_t dim = std::ssize(coordinates);
  if (dim == x.rank()) return prim::gather(x, coordinates, false);
  Tensor result;
  for (const Tap& tap : taps[dim - 2]) {
    Tensors longer = coordinates;
    longer.push_back(indexWithin(tap.position, x.size(dim)));
    const Tensor inside = ge(tap.position, 0) & lt(tap.position, x.size(dim));
    const Tensor term = where(inside, sumTaps(x, taps, longer), 0) * tap.weight;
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
                        alignCorners};
  std::vector<Taps> taps;
  for (int64_t i = 0; i < count; ++i) {
    taps.push_back(sampler.tapsAt(unsqueeze(select(widen(grid), -1, count - 1 - i), 1), input.size(2 + i)));
  }
  return inFormat(
      convert(sumTaps(widen(input), taps, {coordinate(input, 0), coordinate(input, 1)}), input.dtype()));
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

void addInterpolationOperators(OperatorTable& table) {
  for (const size_t count : {1U, 2U, 3U}) {
    addResize(table, fmt::format("upsample_nearest{}d", count), Filter::Nearest, count);
    addResize(table, fmt::format("_upsample_nearest_exact{}d", count), Filter::NearestExact, count);
  }
  addResize(table, "upsample_linear1d", Filter::Linear, 1);
  addResize(table, "upsample_bilinear2d", Filter::Linear, 2);
  addResize(table, "upsample_trilinear3d", Filter::Linear, 3);
  addResize(table, "upsample_bicubic2d", Filter::Cubic, 2);
  addResize(table, "_upsample_bilinear2d_aa", Filter::SmoothLinear, 2);
  addResize(table, "_upsample_bicubic2d_aa", Filter::SmoothCubic, 2);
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
