// Resizing images.
#include <array>
#include <cmath>

#include "ir/ops/families.h"
#include "ir/ops/taps.h"

namespace ingot::ops {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothLinear, SmoothCubic };

constexpr bool isNearest(Filter filter) { return filter <= Filter::NearestExact; }

/// One dimension's change of size.
struct Resize {
  Sym input;
  Sym output;
  std::optional<double> factor;
  bool alignCorners = false;

  /// Input elements for each output element, rounded as PyTorch rounds it.
  Tensor step(DType type) const {
    if (alignCorners) return convert((input - 1) * isLess(1, output), type) / max(output - 1, 1);
    return factor > 0 ? convert(1 / factor.value_or(1), type) : convert(input, type) / output;
  }
};

/// Chooses by a condition on sizes, at no cost where that is known.
Tensor either(const Sym& condition, const Tensor& chosen, const Tensor& otherwise) {
  if (condition == 0) return otherwise;
  return where(convert(condition, DType::Bool), convert(chosen, otherwise.dtype()), otherwise);
}

/// The inputs that each output draws on along one dimension: a run of them from `starts`. The other two have
/// a row for each output and a column for each input of its run.
struct Runs {
  Tensor starts;
  Tensor weights;
  Tensor isUsed;
  /// The largest weight that PyTorch meets while it builds the table.
  Tensor peak;
};

/// Antialiasing widens the filter by the factor by which the image shrinks.
Runs smoothRuns(const Resize& resize, int radius, DType type, const Device& device) {
  const Sym keepsSize = isEqual(resize.input, resize.output);
  const Sym shrinking = resize.factor > 0 && !resize.alignCorners
                            ? Scalar(std::ceil(1 / *resize.factor)).toSym()
                            : ceilDiv(resize.input - (resize.alignCorners ? 1 : 0),
                                      max(resize.output - (resize.alignCorners ? 1 : 0), 1));
  const Sym longest = min((2 * radius * max(shrinking, 1)) + 1, resize.input);
  const Tensor outputs = along(convert(arange(resize.output, device), type), 0, 2);
  const Tensor step = resize.step(type);
  const Tensor widening = maximum(step, 1);
  const Tensor center = either(keepsSize, 1, step) * (outputs + 0.5);
  const Tensor support = either(keepsSize, 0.5, widening * radius);
  const Tensor first = maximum(floor(center - support + 0.5), 0);
  const Tensor starts = minimum(first, resize.input - longest);
  const Tensor positions = starts + arange(longest, device);
  const Tensor isUsed = ge(positions, first) & lt(positions, floor(center + support + 0.5));
  const Tensor d = abs((positions - center + 0.5) * (1 / widening));
  const Tensor curve =
      radius == 1 ? 1 - d : where(lt(d, 1), nearCubicWeight(d, -0.5), farCubicWeight(d, -0.5));
  const Tensor unscaled = where(isUsed & lt(d, radius), curve, 0);
  const Tensor total = sum(unscaled, {1}, true);
  const Tensor weights = where(eq(total, 0), 0, unscaled / total);
  return {starts, weights, isUsed, amax(weights)};
}

/// Taps beyond the image's edge add to the edge's weight.
Runs sharpRuns(const Resize& resize, Filter filter, const Device& device) {
  const Tensor outputs = along(convert(arange(resize.output, device), DType::F64), 0, 2);
  const Tensor step = either(isEqual(resize.input, resize.output), 1, resize.step(DType::F64));
  const Tensor point = resize.alignCorners ? step * outputs : (step * (outputs + 0.5)) - 0.5;
  const Taps taps = filter == Filter::Linear ? linearTaps(maximum(point, 0)) : cubicTaps(point);
  const Sym longest = min(taps.size(), resize.input);
  Runs runs{
      clamp(taps[0].position, 0, resize.input - longest), convert(0, DType::F64), {}, convert(0, DType::F64)};
  const Tensor positions = runs.starts + arange(longest, device);
  for (const Tap& tap : taps) {
    runs.weights =
        runs.weights + where(eq(positions, clamp(tap.position, 0, resize.input - 1)), tap.weight, 0);
    runs.peak = maximum(runs.peak, amax(runs.weights));
  }
  return runs;
}

/// Sums each output's run, which lies in consecutive memory where `dim` is the last.
Tensor weighRuns(const Tensor& x, int64_t dim, const Runs& runs) {
  const int64_t rank = x.rank() + 1;
  const Sym longest = runs.weights.size(1);
  AffineMap windows = identityMap(x.sizes());
  windows.sizes[dim] = x.size(dim) - longest + 1;
  windows.sizes.push_back(longest);
  windows.steps = joined(windows.steps, replaced(Shape(x.rank()), dim, 1));
  const Tensor all = prim::affine(x, windows);
  Tensors coordinates;
  for (int64_t each = 0; each < rank; ++each)
    coordinates.push_back(each == dim ? along(convert(runs.starts, DType::I64), dim, rank)
                                      : coordinate(all, each));
  const auto placed = [&](const Tensor& table) {
    return reshaped(table, replaced(replaced(Shape(rank, 1), dim, table.size(0)), rank - 1, longest));
  };
  Tensor values = convert(prim::gather(all, coordinates, false), runs.weights.dtype());
  // A weight of zero would not keep a NaN outside the filter from counting.
  if (isFloat(x.dtype())) values = where(placed(runs.isUsed), values, 0);
  return dropDims(prim::reduce(values * placed(runs.weights), Combiner::Sum, {rank - 1}), {rank - 1});
}

/// As PyTorch and Pillow resize bytes: with weights in fixed point, and rounding after each dimension.
Tensor resizeBytes(const Tensor& x, int64_t dim, const Resize& resize, Filter filter) {
  constexpr int kMostBits = 22;
  constexpr int kWeightLimit = 1 << 15;
  if (resize.input == resize.output) return x;
  Runs runs = filter >= Filter::SmoothLinear
                  ? smoothRuns(resize, filter == Filter::SmoothLinear ? 1 : 2, DType::F64, x.device())
                  : sharpRuns(resize, filter, x.device());
  const auto shifted = [](ScalarOp op, const Tensor& a, const Tensor& b) {
    return pointwise(op, {a, b}, DType::I32);
  };
  const Tensor bits = sum(
      lt(floor((runs.peak * shifted(ScalarOp::Shl, 2, arange(kMostBits, x.device()))) + 0.5), kWeightLimit));
  const Tensor scaled = runs.weights * shifted(ScalarOp::Shl, 1, bits);
  runs.weights = convert(scaled + copysign(0.5, scaled), DType::I32);
  const Tensor total = weighRuns(x, dim, runs) + shifted(ScalarOp::Shl, 1, bits - 1);
  return convert(clamp(shifted(ScalarOp::Shr, total, bits), 0, highestValue(DType::U8)), DType::U8);
}

/// Whether the positions that PyTorch computes in f32 name each element equally often.
bool repeatsEvenly(const Resize& resize, int64_t copies, Filter filter) {
  if (resize.factor && !Scalar(copies).is(*resize.factor)) return false;
  const auto count = static_cast<float>(copies);
  return filter == Filter::NearestExact || static_cast<double>(1 / count) * count >= 1;
}

/// `byPixels` is the condition under which PyTorch takes its kernel for channels-last images. That one places
/// even f64 elements in f32, and ignores a factor that leaves a size as it is or doubles it.
Tensor resizeNearest(const Tensor& x, int64_t dim, const Resize& resize, Filter filter, const Sym& byPixels) {
  const std::optional<Sym> copies = exactDiv(resize.output, resize.input);
  if (copies && copies->isConstant() && repeatsEvenly(resize, copies->value(), filter))
    return call("aten.repeat_interleave.self_int", {x, *copies, dim}).toTensor();
  const DType type = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  Tensor step = resize.step(type);
  if (type == DType::F64) step = either(byPixels, resize.step(DType::F32), step);
  if (filter == Filter::Nearest && resize.factor) {
    for (const int times : {1, 2})
      step = either(min(byPixels, isEqual(resize.output, times * resize.input)), 1.0 / times, step);
  }
  const Tensor outputs = convert(arange(resize.output, x.device()), type);
  const Tensor point = step * (filter == Filter::Nearest ? outputs : outputs + 0.5);
  return indexSelect(x, dim, indexWithin(convert(point, DType::F32), resize.input));
}

Tensor resizeFiltered(const Tensor& x, int64_t dim, const Resize& resize, Filter filter) {
  if (x.dtype() == DType::U8) return resizeBytes(x, dim, resize, filter);
  if (filter >= Filter::SmoothLinear) {
    if (resize.input == resize.output) return x;
    return weighRuns(x, dim,
                     smoothRuns(resize, filter == Filter::SmoothLinear ? 1 : 2, x.dtype(), x.device()));
  }
  // At an unchanged size, both of PyTorch's linear taps are the element itself, whatever the factor.
  const Sym keepsSize = filter == Filter::Linear ? isEqual(resize.input, resize.output) : 0;
  if (keepsSize == 1) return x + (x * 0);
  const Tensor outputs = convert(arange(resize.output, x.device()), x.dtype());
  const Tensor step = either(keepsSize, 1, resize.step(x.dtype()));
  const Tensor point = resize.alignCorners ? step * outputs : (step * (outputs + 0.5)) - 0.5;
  Taps taps = filter == Filter::Linear ? linearTaps(maximum(point, 0)) : cubicTaps(point);
  taps[1].position = either(keepsSize, taps[0].position, taps[1].position);
  Tensor result;
  for (const Tap& tap : taps) {
    const Tensor term =
        indexSelect(x, dim, indexWithin(tap.position, resize.input)) * along(tap.weight, dim, x.rank());
    result = result.defined() ? result + term : term;
  }
  return result;
}

/// The condition under which PyTorch resizes with its kernel for channels-last images.
Sym takesChannelsLastKernel(const Tensor& self, const std::vector<Resize>& resizes) {
  constexpr int kMostPlainChannels = 3;
  constexpr int kSmallSides = 128;
  if (resizes.size() == 1) return 0;
  const bool isFlat = resizes.size() == 2;
  const bool hasFormat =
      self.meta().isContiguous(isFlat ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d);
  return max(hasFormat ? isLess(kMostPlainChannels, self.size(1)) : 0,
             isFlat ? isLessEqual(resizes[0].output + resizes[1].output, kSmallSides) : 0);
}

Sym scaledSize(const Sym& size, double factor) {
  if (size.isConstant()) return Scalar(static_cast<double>(size.value()) * factor).toSym();
  constexpr int kDenominator = 1024;
  const double numerator = factor * kDenominator;
  // The product is rounded before it is truncated, so that 90 * 0.7 gives 62. No formula on sizes does that.
  if (numerator != std::floor(numerator)) return prim::readSize(convert(size, DType::F64) * factor);
  return floorDiv(size * Scalar(numerator).toSym(), kDenominator);
}

/// Either of `sizes` and `factors` may be None; otherwise each has one item for each spatial dimension.
Tensor resizeImages(Filter filter, size_t count, const Tensor& self, const Arg& sizes, const Arg& factors,
                    bool alignCorners) {
  requireRank(self, 2 + static_cast<int64_t>(count));
  if (!isNearest(filter) && (self.dtype() != DType::U8 || count != 2)) requireFloat(self);
  for (const Arg& list : {sizes, factors}) {
    if (!list.isNone() && list.toList().size() != count)
      fail("expected {} sizes or scale factors but got {}", count, list.toList().size());
  }
  std::vector<Resize> resizes;
  for (size_t i = 0; i < count; ++i) {
    Resize resize{.input = self.sizes()[2 + i], .alignCorners = alignCorners};
    if (!factors.isNone() && !factors.toList()[i].isNone()) resize.factor = factors.toList()[i].toDouble();
    resize.output =
        sizes.isNone() ? scaledSize(resize.input, resize.factor.value_or(0)) : sizes.toList()[i].toSym();
    require(isLess(0, min(resize.input, resize.output)), "cannot resize {} elements to {}",
            resize.input.str(), resize.output.str());
    resizes.push_back(resize);
  }
  Tensor x = isNearest(filter) ? self : widen(self);
  for (int64_t dim = x.rank() - 1; dim >= 2; --dim) {
    const Resize& resize = resizes[dim - 2];
    x = isNearest(filter) ? resizeNearest(x, dim, resize, filter, takesChannelsLastKernel(self, resizes))
                          : resizeFiltered(x, dim, resize, filter);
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
}

}  // namespace ingot::ops
