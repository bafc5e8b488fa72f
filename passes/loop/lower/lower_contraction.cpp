// Matmul and convolution: register-tiled where that pays, and as plain loops for every other case.
#include <algorithm>

#include "ir/primitives/primitive_rules.h"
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

/// Whether the operand is bf16, or was widened from it.
bool isBf16(const Node& node) {
  const Node* source = &node;
  while (source->meta().dtype != DType::BF16 && source->kind == Node::Kind::CallFunction) {
    const auto primitive = primitiveFromTarget(source->target);
    if (primitive && (isView(*primitive) ||
                      (primitive == Primitive::Pad && argument(*source, "value").toScalar().is(0)))) {
      source = &input(*source, "self");
    } else if (primitive == Primitive::Map && toScalarOp(argument(*source, "function")) == ScalarOp::Cast &&
               argument(*source, "operands").toList()[0].is<Node*>()) {
      return argument(*source, "operands").toList()[0].toNode()->meta().dtype == DType::BF16;
    } else {
      break;
    }
  }
  return source->meta().dtype == DType::BF16;
}

bool areBf16(const Lowering& lowering, std::string_view first, std::string_view second) {
  return isBf16(input(*lowering.node, first)) && isBf16(input(*lowering.node, second));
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
  if (auto grouped = lowerGroupedMatmul(lowering)) return *grouped;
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
  const Node& source = input(*lowering.node, "self");
  Shape row(axes.end() - std::ssize(left.sizes()), axes.end());
  row.back() = serialAxes[0];
  for (size_t dim = 0; dim + 1 < row.size(); ++dim) row[dim] = left.sizes()[dim] == 1 ? 0 : row[dim];
  const Nest nest{Contraction{.left = {left.at(row)}, .right = {second}}, axes, serialAxes};
  if (auto encoded = lowerEncoded(
          lowering,
          {nest, {&source, row.size() - 1, row.size() - 1}, row, axes, areBf16(lowering, "self", "other")}))
    return *encoded;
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
  const auto pixelAt = [&](const Shape& indices, const Shape& reduced) {
    Shape pixel = {indices[0], floorDiv(indices[1], outputsInGroup) * window[0] + reduced[0]};
    for (size_t d = 0; d < stride.size(); ++d)
      pixel.push_back(indices[d + 2] * stride[d] + reduced[d + 1] * dilation[d]);
    return pixel;
  };
  const Factors factors = [&](const Shape& indices, const Shape& reduced) {
    Shape tap = reduced;
    tap.insert(tap.begin(), indices[1]);
    return std::vector{input.at(pixelAt(indices, reduced)), weight.at(tap)};
  };
  const bool depthwise =
      window[0] == 1 && outputsInGroup.isConstant() && outputsInGroup.value() < kFewestTiled;
  if (depthwise && isFloat(meta.dtype) && provenLessEqual(product(window), kUnrolledWindow) &&
      product(window).isConstant()) {
    return unrolledSumOfProducts(lowering, window, factors);
  }
  if (depthwise || !computesInF32(meta.dtype)) return sumOfProducts(lowering, window, factors);

  Shape extents = meta.sizes;
  extents.erase(extents.begin() + 1);
  extents.insert(extents.end(), {groups, outputsInGroup});
  const Shape axes = makeAxes("i", extents);
  Shape indices(axes.begin(), axes.end() - 2);
  indices.insert(indices.begin() + 1, axes[axes.size() - 2] * outputsInGroup + axes.back());
  const Shape serialAxes = makeAxes("r", window);
  const std::vector<Expr> pair = factors(indices, serialAxes);
  Nest nest{Contraction{.left = {pair[0]}, .right = {pair[1]}}, axes, serialAxes};
  std::rotate(nest.serialAxes.begin(), nest.serialAxes.begin() + 1, nest.serialAxes.end());
  const Activations image{lowering.argument("input").toNode(), 1, 1};
  if (auto encoded = lowerEncoded(lowering, {nest, image, pixelAt(indices, serialAxes), indices,
                                             areBf16(lowering, "input", "weight")}))
    return *encoded;
  if (lowering.options.target.savesMultiplications) {
    if (auto transformed = lowerWinograd(lowering)) return *transformed;
  }
  input = loaded(lowering, input);
  weight = packedOrLoaded(lowering, weight);
  return addProduct(lowering, axes, serialAxes, factors(indices, serialAxes), indices);
}

}  // namespace ingot::loop
