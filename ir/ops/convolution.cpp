// Convolutions of any number of dimensions, plain and transposed.
#include <algorithm>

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

/// A plain convolution of the spread-out input with the mirrored weight.
Tensor backward(Tensor input, const Tensor& weight, const Geometry& geometry) {
  const int64_t count = weight.rank() - 2;
  Shape before = {0, 0};
  Shape after = {0, 0};
  for (int64_t i = 0; i < count; ++i) {
    input = spreadOut(input, 2 + i, geometry.stride[i] - 1);
    before.push_back((geometry.dilation[i] * (weight.size(2 + i) - 1)) - geometry.padding[i]);
    after.push_back(before.back() + geometry.extra[i] - (geometry.stride[i] - 1));
  }
  const Tensor grouped = reshape(weight, joined({geometry.groups, -1}, trailingSizes(weight, count + 1)));
  const Tensor mirrored = flip(flatten(transpose(grouped, 1, 2), 0, 1), dimRange(-count, 0));
  return prim::convolution(padOrCrop(input, before, after, 0), mirrored, Dims(count, 1), geometry.dilation,
                           geometry.groups);
}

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
  Tensor result = (geometry.transposed ? backward(convert(input, type), convert(weight, type), geometry)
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
