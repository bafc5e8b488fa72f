// Matmul and convolution: register-tiled where that pays, and as plain loops for every other case.
#include <algorithm>

#include "passes/loop/lower/tiled.h"

namespace ingot::loop {
namespace {

/// With fewer rows or columns than this, most of a tile would be idle, or packing would cost as much as the
/// product itself.
constexpr int64_t kFewestTiled = 4;
/// Depthwise windows up to this size are combined without a loop.
constexpr int64_t kUnrolledWindow = 49;

using Factors = std::function<std::vector<Expr>(const Shape& indices, const Shape& reduced)>;

Expr multiply(const std::vector<Expr>& factors) { return multiplied(factors[0], factors[1]); }

Lowered addProduct(Lowering& lowering, const Shape& axes, const Shape& serialAxes,
                   const std::vector<Expr>& factors, const Shape& indices) {
  const auto [values, format] = inCommonFormat(lowering, factors);
  Nest nest{Contraction{{values[0], format}, {values[1], format}}, axes, serialAxes};
  return addTiled(lowering, std::move(nest), indices);
}

Lowered sumOfProducts(Lowering& lowering, const Shape& reducedExtents, const Factors& factors) {
  const TensorMeta& meta = lowering.node->meta();
  return lowering.reduce(
      meta.dtype, meta.sizes, reducedExtents, Combiner::Sum,
      [&](const Shape& indices, const Shape& reduced) { return multiply(factors(indices, reduced)); });
}

Lowered unrolledSumOfProducts(Lowering& lowering, const Shape& reducedExtents, const Factors& factors) {
  const TensorMeta& meta = lowering.node->meta();
  return lowering.contentsOf(lowering.compute(meta.dtype, meta.sizes, [&](const Shape& indices) {
    Expr total = multiply(factors(indices, unflatten(0, reducedExtents)));
    for (int64_t i = 1; i < product(reducedExtents).value(); ++i) {
      const std::vector<Expr> pair = factors(indices, unflatten(i, reducedExtents));
      total = Expr::apply(ScalarOp::Fma, {toMathType(pair[0]), toMathType(pair[1]), total});
    }
    return total;
  }));
}

}  // namespace

Lowered lowerMatmul(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  Lowered left = lowering.operand("self");
  Lowered right = lowering.operand("other");
  const Sym depth = left.sizes().back();
  const Factors factors = [&](const Shape& indices, const Shape& reduced) {
    Shape row = indices;
    Shape column = indices;
    row.back() = column[column.size() - 2] = reduced[0];
    return std::vector{left.at(row), right.at(column)};
  };
  const Shape axes = makeAxes("i", meta.sizes);
  const Shape serialAxes = makeAxes("r", {depth});
  const Expr second = factors(axes, serialAxes)[1];
  int64_t rows = 1;
  for (const Sym& axis : std::span(axes).first(axes.size() - 1))
    rows *= dependsOn(second, axis) ? 1 : estimate(axis.extent());
  const bool pays =
      estimate(meta.sizes.back()) >= kFewestTiled &&
      (rows >= kFewestTiled || lowering.isWeight(right) || !lowering.options.target.readsPanels);
  if (!computesInF32(meta.dtype) || !pays || depth == 0) return sumOfProducts(lowering, {depth}, factors);
  left = loaded(lowering, left);
  right = packedOrLoaded(lowering, right);
  return addProduct(lowering, axes, serialAxes, factors(axes, serialAxes), axes);
}

Lowered lowerConvolution(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  Lowered input = lowering.operand("input");
  Lowered weight = lowering.operand("weight");
  const Dims stride = lowering.argument("stride").toDims();
  const Dims dilation = lowering.argument("dilation").toDims();
  const int64_t groups = lowering.argument("groups").toInt();
  const Sym outputsInGroup = floorDiv(meta.sizes[1], groups);
  const Shape window(weight.sizes().begin() + 1, weight.sizes().end());
  if (product(meta.sizes) == 0 || product(window) == 0)
    return {meta.sizes, [&](const Shape&) { return Expr::constant(0, meta.dtype); }};
  const Factors factors = [&](const Shape& indices, const Shape& reduced) {
    Shape pixel = {indices[0], floorDiv(indices[1], outputsInGroup) * window[0] + reduced[0]};
    for (size_t d = 0; d < stride.size(); ++d)
      pixel.push_back(indices[d + 2] * stride[d] + reduced[d + 1] * dilation[d]);
    Shape tap = reduced;
    tap.insert(tap.begin(), indices[1]);
    return std::vector{input.at(pixel), weight.at(tap)};
  };
  const bool depthwise =
      window[0] == 1 && outputsInGroup.isConstant() && outputsInGroup.value() < kFewestTiled;
  if (depthwise && isFloat(meta.dtype) && provenLessEqual(product(window), kUnrolledWindow) &&
      product(window).isConstant()) {
    return unrolledSumOfProducts(lowering, window, factors);
  }
  if (depthwise || !computesInF32(meta.dtype)) return sumOfProducts(lowering, window, factors);

  if (lowering.options.target.savesMultiplications) {
    if (auto transformed = lowerWinograd(lowering)) return *transformed;
  }
  input = loaded(lowering, input);
  weight = packedOrLoaded(lowering, weight);
  Shape extents = meta.sizes;
  extents.erase(extents.begin() + 1);
  extents.insert(extents.end(), {groups, outputsInGroup});
  const Shape axes = makeAxes("i", extents);
  Shape indices(axes.begin(), axes.end() - 2);
  indices.insert(indices.begin() + 1, axes[axes.size() - 2] * outputsInGroup + axes.back());
  const Shape serialAxes = makeAxes("r", window);
  return addProduct(lowering, axes, serialAxes, factors(indices, serialAxes), indices);
}

}  // namespace ingot::loop
