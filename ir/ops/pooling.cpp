// Maxima and averages over windows, and the operators that expose the windows themselves.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// Sliding windows over the last dimensions of a tensor.
struct Windows {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;
  bool ceilMode = false;

  int64_t count() const { return std::ssize(kernel); }
  Sym span(int64_t i) const { return (dilation[i] * Sym(kernel[i] - 1)) + 1; }

  Sym outputSize(int64_t i, const Sym& size) const {
    const Sym room = size + (2 * Sym(padding[i])) - span(i);
    Sym steps = ceilMode ? ceilDiv(room, stride[i]) : floorDiv(room, stride[i]);
    // The last window must start inside the input or its leading padding.
    if (ceilMode) steps = steps - isLessEqual(size + padding[i], steps * stride[i]);
    require(isLessEqual(0, steps), "a window spanning {} does not fit size {} with padding {}", span(i).str(),
            size.str(), padding[i]);
    return steps + 1;
  }

  /// Sizes [leading..., output..., kernel...], with `fill` outside `x`.
  Tensor of(const Tensor& x, const Scalar& fill) const {
    const int64_t rank = x.rank();
    AffineMap map = identityMap(x.sizes());
    const Shape none(rank, 0);
    Shape before = none;
    Shape after = none;
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t dim = rank - count() + i;
      map.sizes[dim] = outputSize(i, x.size(dim));
      map.steps[(dim * rank) + dim] = stride[i];
      map.sizes.emplace_back(kernel[i]);
      map.steps = joined(map.steps, replaced(none, dim, dilation[i]));
      before[dim] = padding[i];
      after[dim] = Sym(padding[i]) + (ceilMode ? stride[i] - 1 : 0);
    }
    return prim::affine(padOrCrop(x, before, after, fill), map);
  }
};

Windows windowsOf(int64_t count, const Dims& kernel, const Dims& stride, const Dims& padding,
                  const Dims& dilation, bool ceilMode) {
  Windows windows{perDimension(kernel, count, "kernel_size"),
                  perDimension(stride.empty() ? kernel : stride, count, "stride"),
                  perDimension(padding, count, "padding"), perDimension(dilation, count, "dilation"),
                  ceilMode};
  for (int64_t i = 0; i < count; ++i) {
    if (windows.kernel[i] < 1 || windows.stride[i] < 1 || windows.dilation[i] < 1 || windows.padding[i] < 0) {
      fail(
          "kernel_size, stride and dilation must be positive and padding non-negative, but are {}, {}, {} "
          "and {}",
          windows.kernel[i], windows.stride[i], windows.dilation[i], windows.padding[i]);
    }
  }
  return windows;
}

void requireImages(const Tensor& x, int64_t count) {
  if (x.rank() != count + 1 && x.rank() != count + 2) {
    fail("the input must have {} or {} dimensions but has sizes {}", count + 1, count + 2,
         toString(x.sizes()));
  }
}

void requirePoolable(const Tensor& x, const Windows& windows) {
  requireImages(x, windows.count());
  for (int64_t i = 0; i < windows.count(); ++i) {
    require(isLessEqual(2 * Sym(windows.padding[i]), windows.span(i)),
            "padding {} is more than half of a window spanning {}", windows.padding[i],
            windows.span(i).str());
  }
}

/// Gives a result the memory format of the images it came from.
Tensor likeImages(const Tensor& result, const Tensor& images, int64_t count) {
  return inFormat(result, images.rank() == count + 2 ? suggestedFormat(images) : MemoryFormat::Contiguous);
}

/// Each element's position within its image.
Tensor imagePositions(const Tensor& x, int64_t count) {
  const Shape image = trailingSizes(x, count);
  return reshaped(prim::iota(product(image), x.device()), image);
}

/// The position of each window's first maximum or last NaN. `positions` is -1 in the padding.
Tensor positionsOfMaxima(const Tensor& values, const Tensor& positions, int64_t count) {
  const Dims dims = dimRange(-count, 0);
  const Tensor isMaximum = eq(values, amax(values, dims, true)) & ge(positions, 0);
  const Tensor first = amin(where(isMaximum, positions, highestValue(DType::I64)), dims);
  const Tensor lastNan = amax(where(isNan(values), positions, -1), dims);
  return where(ge(lastNan, 0), lastNan, first);
}

template <int64_t kCount, bool kWithIndices>
Arg maxPool(const Tensor& self, const Dims& kernel, const Dims& stride, const Dims& padding,
            const Dims& dilation, bool ceilMode) {
  const Windows windows = windowsOf(kCount, kernel, stride, padding, dilation, ceilMode);
  requirePoolable(self, windows);
  const Tensor values = windows.of(self, lowestValue(self.dtype()));
  const Tensor maxima = likeImages(amax(values, dimRange(-kCount, 0)), self, kCount);
  if (!kWithIndices) return maxima;
  const Tensor positions = windows.of(imagePositions(self, kCount), -1);
  return Tensors{maxima, likeImages(positionsOfMaxima(values, positions, kCount), self, kCount)};
}

/// What each window's sum is divided by.
Tensor windowCounts(const Tensor& self, const Windows& windows, bool countPadding) {
  Tensor counts;
  Sym uniform = 1;
  for (int64_t i = 0; i < windows.count(); ++i) {
    if (!windows.ceilMode && (countPadding || windows.padding[i] == 0)) {
      uniform *= windows.kernel[i];
      continue;
    }
    const Sym& size = self.size(i - windows.count());
    const int64_t margin = countPadding ? windows.padding[i] : 0;
    const Tensor start =
        (arange(windows.outputSize(i, size), self.device()) * windows.stride[i]) - windows.padding[i];
    const Tensor length = along(minimum(start + windows.kernel[i], size + margin) - maximum(start, -margin),
                                i, windows.count());
    counts = counts.defined() ? counts * length : length;
  }
  return counts.defined() ? counts * uniform : Tensor(uniform);
}

template <int64_t kCount>
Tensor averagePool(const Tensor& self, const Dims& kernel, const Dims& stride, const Dims& padding,
                   bool ceilMode, bool countPadding, std::optional<int64_t> divisor) {
  const Windows windows = windowsOf(kCount, kernel, stride, padding, {1}, ceilMode);
  requirePoolable(self, windows);
  if (divisor == 0) fail("divisor_override must not be zero");
  const Tensor total = sum(windows.of(widen(self), 0), dimRange(-kCount, 0));
  const Tensor counts = divisor ? Tensor(*divisor) : windowCounts(self, windows, countPadding);
  return likeImages(convert(pointwise(ScalarOp::Div, {total, counts}, total.dtype()), self.dtype()), self,
                    kCount);
}

/// Windows that cover a tensor's last dimensions with a given number of outputs.
struct AdaptiveWindows {
  /// Sizes [leading..., output..., longest window...]. A shorter window repeats its last element.
  Tensor values;
  /// False for the repeats; undefined if there are none.
  Tensor inside;
};

/// The windows as a view, if each output size divides its input size.
std::optional<Tensor> evenWindows(const Tensor& x, const Shape& outputs) {
  AffineMap map = identityMap(x.sizes());
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    const int64_t dim = x.rank() - std::ssize(outputs) + i;
    const std::optional<Sym> length = outputs[i] == 0 ? Sym(1) : exactDiv(x.size(dim), outputs[i]);
    if (!length) return std::nullopt;
    map.sizes[dim] = outputs[i];
    map.steps[(dim * x.rank()) + dim] = outputs[i] == 1 ? 0 : *length;
    map.sizes.push_back(*length);
    map.steps = joined(map.steps, replaced(Shape(x.rank(), 0), dim, 1));
  }
  return prim::affine(x, map);
}

AdaptiveWindows adaptiveWindows(const Tensor& x, const Shape& outputs) {
  if (const std::optional<Tensor> even = evenWindows(x, outputs)) return {.values = *even};
  const int64_t count = std::ssize(outputs);
  const int64_t rank = x.rank() + count;
  const auto counter = [&](const Sym& size, int64_t dim) {
    return along(arange(size, x.device()), dim, rank);
  };
  Tensors coordinates;
  Tensor inside;
  for (int64_t dim = 0; dim < x.rank() - count; ++dim) coordinates.push_back(counter(x.size(dim), dim));
  for (const Sym& output : outputs) {
    const int64_t dim = std::ssize(coordinates);
    const Sym& size = x.size(dim);
    const Tensor scaled = counter(output, dim) * size;
    const Tensor last = floorDivide(scaled + (size - 1), output);
    const Tensor position =
        floorDivide(scaled, output) + counter(ceilDiv(size, max(output, 1)) + 1, dim + count);
    coordinates.push_back(minimum(position, last));
    inside = inside.defined() ? inside & le(position, last) : le(position, last);
  }
  return {.values = prim::gather(x, coordinates, false), .inside = inside};
}

void requireAdaptable(const Tensor& self, const Shape& outputs, int64_t count) {
  requireMinRank(self, count);
  if (std::ssize(outputs) != count)
    fail("output_size must have {} values but is {}", count, toString(outputs));
}

template <int64_t kCount>
Tensor adaptiveAveragePool(const Tensor& self, const Shape& outputs) {
  requireAdaptable(self, outputs, kCount);
  requireFloat(self);
  const Dims dims = dimRange(-kCount, 0);
  if (outputs == Shape(kCount, 1)) return likeImages(mean(self, dims, true), self, kCount);
  const auto [values, inside] = adaptiveWindows(widen(self), outputs);
  const Tensor result =
      inside.defined() ? sum(where(inside, values, 0), dims) / sum(inside, dims) : mean(values, dims);
  return likeImages(convert(result, self.dtype()), self, kCount);
}

template <int64_t kCount>
Tensors adaptiveMaxPool(const Tensor& self, const Shape& outputs) {
  requireAdaptable(self, outputs, kCount);
  const Tensor values = adaptiveWindows(self, outputs).values;
  const Tensor positions = adaptiveWindows(imagePositions(self, kCount), outputs).values;
  return {likeImages(amax(values, dimRange(-kCount, 0)), self, kCount),
          likeImages(positionsOfMaxima(values, positions, kCount), self, kCount)};
}

/// Each plane's `samples` shift its windows. They name an image's width first, but a volume's depth.
template <int64_t kCount>
Tensors fractionalMaxPool(const Tensor& self, const Dims& kernel, const Dims& outputs,
                          const Tensor& samples) {
  requireImages(self, kCount);
  const Tensor x = withRank(self, kCount + 2);
  requireSizes(samples, {x.size(0), x.size(1), kCount}, "the random samples");
  const int64_t rank = x.rank() + kCount;
  Tensors places = {along(arange(x.size(0), x.device()), 0, rank),
                    along(arange(x.size(1), x.device()), 1, rank)};
  for (int64_t i = 0; i < kCount; ++i) {
    const int64_t count = perDimension(outputs, kCount, "the output size")[i];
    const int64_t width = perDimension(kernel, kCount, "the kernel size")[i];
    const Sym room = x.size(2 + i) - width;
    require(isLessEqual(count - 1, room), "{} windows of {} do not fit in {}", count, width,
            x.size(2 + i).str());
    const Tensor shift = reshaped(select(samples, 2, kCount == 2 ? 1 - i : i),
                                  joined(leadingSizes(x, 2), Shape(2 * kCount, 1)));
    const Tensor step = convert(room, shift.dtype()) / std::max<int64_t>(count - 1, 1);
    const Tensor index = along(arange(count, x.device()), 2 + i, rank);
    const Tensor start = convert((index + shift) * step, DType::I64) - convert(shift * step, DType::I64);
    places.push_back(where(eq(index, count - 1), room, start) +
                     along(arange(width, x.device()), x.rank() + i, rank));
  }
  const auto windows = [&](const Tensor& source) {
    const Tensor all = prim::gather(expanded(withRank(source, x.rank()), x.sizes()), places, false);
    return self.rank() == x.rank() ? all : dropDims(all, {0});
  };
  return {inFormat(amax(windows(self), dimRange(-kCount, 0))),
          inFormat(positionsOfMaxima(windows(self), windows(imagePositions(self, kCount)), kCount))};
}

Tensor maxUnpool(const Tensor& self, const Tensor& indices, const Shape& image) {
  const int64_t count = std::ssize(image);
  requireImages(self, count);
  requireSizes(indices, self.sizes(), "the indices");
  const Shape leading = leadingSizes(self, self.rank() - count);
  const Tensor zeros = prim::full(joined(leading, {product(image)}), 0, self.dtype(), self.device());
  const Tensor flat =
      call("aten.scatter.src", {zeros, -1, flatten(indices, -count), flatten(self, -count)}).toTensor();
  return likeImages(reshaped(flat, joined(leading, image)), self, count);
}

/// Sizes [leading..., kernel height, kernel width, window count].
Tensor columnsOf(const Tensor& x, const Windows& windows, const Scalar& fill) {
  return flatten(moveDim(moveDim(windows.of(x, fill), -4, -1), -4, -1), -2);
}

Tensor imageToColumns(const Tensor& self, const Dims& kernel, const Dims& dilation, const Dims& padding,
                      const Dims& stride) {
  requireImages(self, 2);
  const Tensor columns = columnsOf(self, windowsOf(2, kernel, stride, padding, dilation, false), 0);
  return flatten(fresh(columns, MemoryFormat::Contiguous), -4, -2);
}

Tensor columnsToImage(const Tensor& self, const Shape& image, const Dims& kernel, const Dims& dilation,
                      const Dims& padding, const Dims& stride) {
  requireImages(self, 1);
  if (image.size() != 2) fail("output_size must have 2 values but is {}", toString(image));
  const Windows windows = windowsOf(2, kernel, stride, padding, dilation, false);
  // What falls in the padding is summed into one extra element, which is then dropped.
  const Sym area = product(image);
  const Tensor positions = columnsOf(reshaped(arange(area, self.device()), image), windows, area);
  const Shape leading = joined(leadingSizes(self, self.rank() - 2),
                               {floorDiv(self.size(-2), positions.size(0) * positions.size(1))});
  require(isEqual(self.size(-1), positions.size(2)), "the input has {} columns but the image has {} windows",
          self.size(-1).str(), positions.size(2).str());
  const Tensor values = reshape(self, joined(leading, {positions.numel()}));
  const Tensor zeros = prim::full(joined(leading, {area + 1}), 0, self.dtype(), self.device());
  const Tensor sums = call("aten.index_add.default", {zeros, -1, flatten(positions), values}).toTensor();
  return inFormat(reshaped(narrow(sums, -1, 0, area), joined(leading, image)));
}

void addAdaptivePools(OperatorTable& table) {
  table.add("aten::adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor", adaptiveAveragePool<1>);
  table.add("aten::adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
            adaptiveAveragePool<2>);
  table.add("aten::adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
            adaptiveAveragePool<3>);
  table.add("aten::_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
            adaptiveAveragePool<2>);
  table.add("aten::_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
            adaptiveAveragePool<3>);
  table.add("aten::adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)",
            adaptiveMaxPool<1>);
  table.add("aten::adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)",
            adaptiveMaxPool<2>);
  table.add("aten::adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)",
            adaptiveMaxPool<3>);
}

}  // namespace

void addPoolingOperators(OperatorTable& table) {
  table.add(
      "aten::max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, int[1] "
      "dilation=1, bool ceil_mode=False) -> Tensor",
      maxPool<1, false>);
  table.add(
      "aten::max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] "
      "dilation=1, bool ceil_mode=False) -> Tensor",
      maxPool<2, false>);
  table.add(
      "aten::max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] "
      "dilation=1, bool ceil_mode=False) -> Tensor",
      maxPool<3, false>);
  table.add(
      "aten::max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, "
      "int[1] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
      maxPool<1, true>);
  table.add(
      "aten::max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
      "int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
      maxPool<2, true>);
  table.add(
      "aten::max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, "
      "int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
      maxPool<3, true>);
  table.add(
      "aten::avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, bool "
      "ceil_mode=False, bool count_include_pad=True) -> Tensor",
      [](const Tensor& x, const Dims& kernel, const Dims& stride, const Dims& padding, bool ceilMode,
         bool countPadding) {
        return averagePool<1>(x, kernel, stride, padding, ceilMode, countPadding, {});
      });
  table.add(
      "aten::avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool "
      "ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
      averagePool<2>);
  table.add(
      "aten::avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, bool "
      "ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
      averagePool<3>);
  addAdaptivePools(table);
  constexpr std::string_view kFractional =
      "aten::fractional_max_pool{0}d(Tensor self, int[{0}] kernel_size, int[{0}] output_size, Tensor "
      "random_samples) -> (Tensor, Tensor)";
  table.add(fmt::format(kFractional, 2), fractionalMaxPool<2>);
  table.add(fmt::format(kFractional, 3), fractionalMaxPool<3>);
  table.add("aten::max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor", maxUnpool);
  table.add(
      "aten::max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] padding) "
      "-> Tensor",
      [](const Tensor& x, const Tensor& indices, const Shape& image, Ignored /*stride*/,
         Ignored /*padding*/) { return maxUnpool(x, indices, image); });
  table.add(
      "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> "
      "Tensor",
      imageToColumns);
  table.add(
      "aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, "
      "int[2] stride) -> Tensor",
      columnsToImage);
}

}  // namespace ingot::ops
