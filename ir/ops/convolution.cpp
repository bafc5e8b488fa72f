// Convolutions of any number of dimensions, plain and transposed.
#include <algorithm>
#include <utility>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

struct Geometry {
  Dims stride;
  Dims padding;
  Dims dilation;
  int64_t groups = 1;
  bool transposed = false;
  /// Added after the end: to the input, or if `transposed` to the output.
  Dims extra = {0};
};

Geometry checked(Geometry geometry, int64_t count) {
  const auto fill = [count](Dims& values, std::string_view role, int64_t least) {
    values = perDimension(values, count, role);
    if (std::ranges::min(values) < least)
      fail("{} must be at least {} but is {}", role, least, std::ranges::min(values));
  };
  fill(geometry.stride, "stride", 1);
  fill(geometry.padding, "padding", 0);
  fill(geometry.dilation, "dilation", 1);
  fill(geometry.extra, "output_padding", 0);
  if (geometry.groups < 1) fail("groups must be at least 1 but is {}", geometry.groups);
  return geometry;
}

Tensor forward(const Tensor& input, const Tensor& weight, const Geometry& geometry) {
  Shape before = {0, 0};
  Shape after = {0, 0};
  for (size_t i = 0; i < geometry.padding.size(); ++i) {
    before.emplace_back(geometry.padding[i]);
    after.push_back(before.back() + geometry.extra[i]);
  }
  return prim::convolution(padOrCrop(input, before, after, 0), weight, geometry.stride, geometry.dilation,
                           geometry.groups);
}

/// Follows each element along `dim` with `count` zeros.
Tensor spreadOut(const Tensor& x, int64_t dim, int64_t count) {
  if (count == 0) return x;
  const Tensor column = unsqueeze(x, dim + 1);
  const Shape none(column.rank(), 0);
  return flatten(prim::pad(column, none, replaced(none, dim + 1, count), 0), dim, dim + 1);
}

/// A transposed convolution as plain ones. With stride `s`, output `q * s + r` sees only the taps `r`, `r +
/// s` and so on, so each phase `r` is a convolution with a shorter window. Phases with equally many taps
/// become the channels of one.
class TransposedConvolution {
 public:
  TransposedConvolution(const Tensor& input, const Tensor& weight, const Geometry& geometry)
      : geometry_(geometry), input_(input) {
    const int64_t count = weight.rank() - 2;
    const Tensor grouped = reshape(weight, joined({geometry.groups, -1}, trailingSizes(weight, count + 1)));
    weight_ = flatten(transpose(grouped, 1, 2), 0, 1);
    for (int64_t i = 0; i < count; ++i) {
      lengths_.push_back(((input.size(2 + i) - 1) * geometry.stride[i]) - (2 * geometry.padding[i]) +
                         (geometry.dilation[i] * (weight.size(2 + i) - 1)) + geometry.extra[i] + 1);
      require(isLess(0, lengths_[i]), "the result would have {} elements in dimension {}", lengths_[i].str(),
              2 + i);
      // Dilated taps do not fall into such phases, so there the stride becomes zeros in the input.
      if (geometry.dilation[i] > 1)
        input_ = spreadOut(input_, 2 + i, std::exchange(geometry_.stride[i], 1) - 1);
    }
  }

  Tensor result() const { return from(0, input_, weight_); }

 private:
  /// The spatial dimensions before `i` are prepared already, and their phases are among the output channels.
  // NOLINTNEXTLINE(misc-no-recursion): once for each dimension.
  Tensor from(size_t i, const Tensor& input, const Tensor& weight) const {
    if (i == lengths_.size())
      return prim::convolution(input, weight, Dims(i, 1), geometry_.dilation, geometry_.groups);
    const auto dim = static_cast<int64_t>(i) + 2;
    const int64_t stride = geometry_.stride[i];
    const int64_t window = weight.size(dim).value();
    const int64_t skipped = geometry_.padding[i] / stride;
    const Sym steps = ceilDiv(lengths_[i] + geometry_.padding[i], stride) - skipped;
    const Shape none(input.rank(), 0);
    Tensors parts;
    for (const auto& [first, end] :
         {std::pair<int64_t, int64_t>(0, window % stride), {window % stride, stride}}) {
      const int64_t taps = (window - first + stride - 1) / stride;
      if (first == end) continue;
      if (taps == 0) {
        parts[0] =
            prim::pad(parts[0], joined(none, {0}), replaced(joined(none, {0}), dim + 1, end - first), 0);
        continue;
      }
      const Tensor padded =
          padOrCrop(input, replaced(none, dim, (geometry_.dilation[i] * (taps - 1)) - skipped),
                    replaced(none, dim, steps + skipped - input.size(dim)), 0);
      const Tensor channels = from(i + 1, padded, mirroredTaps(weight, dim, first, end - first, taps));
      Shape sizes = replaced(channels.sizes(), 1, weight.size(0));
      sizes.insert(sizes.begin() + 2, end - first);
      parts.push_back(moveDim(reshaped(channels, sizes), 2, dim + 1));
    }
    const Tensor phases = parts.size() == 1 ? parts[0] : prim::concat(parts, dim + 1);
    return narrow(flatten(phases, dim, dim + 1), dim, geometry_.padding[i] % stride, lengths_[i]);
  }

  /// The weights of `count` phases from `first` on, with the phases innermost among the output channels.
  Tensor mirroredTaps(const Tensor& weight, int64_t dim, int64_t first, int64_t count, int64_t taps) const {
    const int64_t stride = geometry_.stride[dim - 2];
    const Tensor phases = narrow(weight, dim, first, ((taps - 1) * stride) + count);
    const Tensor windows = call("aten.unfold.default", {phases, dim, count, stride}).toTensor();
    return flatten(moveDim(flip(windows, {dim}), -1, 1), 0, 1);
  }

  Geometry geometry_;
  Tensor input_;
  Tensor weight_;
  Shape lengths_;
};

Tensor convolve(const Tensor& given, const Tensor& weight, const Tensor& bias, const Geometry& wanted) {
  requireMinRank(weight, 3, "the weight");
  const int64_t rank = weight.rank();
  const Geometry geometry = checked(wanted, rank - 2);
  const bool batched = given.rank() != rank - 1;
  const Tensor input = batched ? given : unsqueeze(given, 0);
  requireRank(input, rank);
  requireSameType(input, "the input", weight, "the weight");
  const Sym channels = geometry.transposed ? weight.size(0) : weight.size(1) * geometry.groups;
  require(isEqual(input.size(1), channels),
          "the input has {} channels but a weight of sizes {} in {} groups expects {}", input.size(1).str(),
          toString(weight.sizes()), geometry.groups, channels.str());

  const DType type = bias.defined() ? mathType(input.dtype()) : input.dtype();
  Tensor result = (geometry.transposed
                       ? TransposedConvolution(convert(input, type), convert(weight, type), geometry).result()
                       : forward(convert(input, type), convert(weight, type), geometry));
  if (bias.defined()) {
    requireSizes(bias, {result.size(1)}, "the bias");
    result = convert(result + along(convert(bias, type), 1, rank), input.dtype());
  }
  const MemoryFormat format = suggestedFormat(input);
  result = inFormat(result, format == MemoryFormat::Contiguous ? suggestedFormat(weight) : format);
  return batched ? result : dropDims(result, {0});
}

Tensor convolveGeneral(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                       const Dims& padding, const Dims& dilation, bool transposed, const Dims& outputPadding,
                       int64_t groups) {
  return convolve(input, weight, bias,
                  {stride, padding, dilation, groups, transposed, transposed ? outputPadding : Dims{0}});
}

Tensor convolvePlain(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                     const Dims& padding, const Dims& dilation, int64_t groups) {
  return convolve(input, weight, bias, {stride, padding, dilation, groups});
}

Tensor convolveNamedPadding(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                            const std::string& padding, const Dims& dilation, int64_t groups) {
  if (padding == "valid") return convolve(input, weight, bias, {stride, {0}, dilation, groups});
  if (padding != "same") fail("padding must be 'valid' or 'same' but is '{}'", padding);
  requireMinRank(weight, 3, "the weight");
  Geometry geometry = checked({stride, {0}, dilation, groups}, weight.rank() - 2);
  for (int64_t i = 0; i < weight.rank() - 2; ++i) {
    if (geometry.stride[i] != 1) fail("padding='same' needs a stride of 1 but got {}", geometry.stride[i]);
    const int64_t total = (geometry.dilation[i] * (weight.size(2 + i) - 1)).value();
    geometry.padding[i] = total / 2;
    geometry.extra[i] = total % 2;
  }
  return convolve(input, weight, bias, geometry);
}

Tensor convolveTransposed(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                          const Dims& padding, const Dims& outputPadding, int64_t groups,
                          const Dims& dilation) {
  return convolve(input, weight, bias, {stride, padding, dilation, groups, true, outputPadding});
}

}  // namespace

void addConvolutionOperators(OperatorTable& table) {
  table.add(
      "aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
      "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor",
      convolveGeneral);
  table.add(
      "aten::conv1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, SymInt[1] padding=0, "
      "SymInt[1] dilation=1, SymInt groups=1) -> Tensor",
      convolvePlain);
  table.add(
      "aten::conv2d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, SymInt[2] padding=0, "
      "SymInt[2] dilation=1, SymInt groups=1) -> Tensor",
      convolvePlain);
  table.add(
      "aten::conv3d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, SymInt[3] padding=0, "
      "SymInt[3] dilation=1, SymInt groups=1) -> Tensor",
      convolvePlain);
  table.add(
      "aten::conv1d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, str "
      "padding=\"valid\", SymInt[1] dilation=1, SymInt groups=1) -> Tensor",
      convolveNamedPadding);
  table.add(
      "aten::conv2d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, str "
      "padding=\"valid\", SymInt[2] dilation=1, SymInt groups=1) -> Tensor",
      convolveNamedPadding);
  table.add(
      "aten::conv3d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, str "
      "padding=\"valid\", SymInt[3] dilation=1, SymInt groups=1) -> Tensor",
      convolveNamedPadding);
  table.add(
      "aten::conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, SymInt[1] "
      "padding=0, SymInt[1] output_padding=0, SymInt groups=1, SymInt[1] dilation=1) -> Tensor",
      convolveTransposed);
  table.add(
      "aten::conv_transpose2d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, "
      "SymInt[2] padding=0, SymInt[2] output_padding=0, SymInt groups=1, SymInt[2] dilation=1) -> Tensor",
      convolveTransposed);
  table.add(
      "aten::conv_transpose3d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, "
      "SymInt[3] padding=0, SymInt[3] output_padding=0, SymInt groups=1, SymInt[3] dilation=1) -> Tensor",
      convolveTransposed);
}

}  // namespace ingot::ops
