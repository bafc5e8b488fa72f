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

Lowered sumOfProducts(Lowering& lowering, const Shape& reducedExtents, const Factors& factors) {
  const TensorMeta& meta = lowering.node->meta();
  return lowering.reduce(
      meta.dtype, meta.sizes, reducedExtents, Combiner::Sum,
      [&](const Shape& indices, const Shape& reduced) { return multiply(factors(indices, reduced)); });
}

/// For types without a register tile. The second factor is copied into panels, as a contraction's is, and the
/// sum is an ordinary reduction, of which the emitter does several rows at once. The last of `axes` gives the
/// columns.
Lowered sumInPanels(Lowering& lowering, const Shape& axes, const Shape& serialAxes,
                    const std::vector<Expr>& factors, const std::function<Shape(const Shape&)>& axesAt) {
  const TensorMeta& meta = lowering.node->meta();
  const Sym columns = axes.back().extent();
  const Shape split = makeAxes("p", {ceilDiv(columns, kPanelWidth), kPanelWidth});
  Shape shared;
  Shape rows;
  for (const Sym& axis : std::span(axes).first(axes.size() - 1))
    (dependsOn(factors[1], axis) ? shared : rows).push_back(axis);
  const auto around = [&](const Shape& middle) {
    Shape all = shared;
    all.push_back(split[0]);
    all.insert(all.end(), middle.begin(), middle.end());
    all.push_back(split[1]);
    return all;
  };
  const auto denseAt = [&](const Shape& indices) {
    const BufferId buffer = lowering.temporary(meta.dtype, extentsOf(indices));
    lowering.program.buffers[buffer].strides = contiguousStrides(extentsOf(indices));
    return lowering.program.load(buffer, indices);
  };
  const Sym column = (split[0] * kPanelWidth) + split[1];
  const Expr packed = denseAt(around(serialAxes));
  const Sym last = mod(columns, kPanelWidth) == 0 ? column : min(column, columns - 1);
  lowering.add(
      {.axes = packed->indices, .stores = {{packed, substitute(factors[1], {&axes.back(), 1}, {&last, 1})}}});
  const Expr total = denseAt(around(rows));
  lowering.add({Reduce{Combiner::Sum, multiplied(factors[0], packed)},
                total->indices,
                serialAxes,
                {{total, Expr::reduced(meta.dtype)}}});
  return {meta.sizes, [&](const Shape& indices) {
            const Shape values = axesAt(indices);
            const Shape inPanel = {floorDiv(values.back(), kPanelWidth), mod(values.back(), kPanelWidth)};
            return substitute(substitute(total, axes, values), split, inPanel);
          }};
}

/// The caller's images are row-major. Those that the program computes get their layout later.
Lowered withChannelsLast(Lowering& lowering, const Lowered& image) {
  const auto whole = image.wholeBuffer(lowering.program);
  if (!whole || lowering.program.buffers[*whole].role != Buffer::Role::Input) return image;
  const BufferId copy = lowering.copy(image);
  layOutChannelsLast(lowering.program.buffers[copy]);
  return lowering.contentsOf(copy);
}

bool paysInPanels(const Lowering& lowering, int64_t rows, const Sym& columns, const Sym& depth) {
  const DType dtype = lowering.node->meta().dtype;
  return lowering.options.target.readsPanels && byteSize(dtype) >= 4 && !computesInF32(dtype) &&
         rows >= kPanelWidth && estimate(columns) >= kPanelWidth / 2 && estimate(depth) >= kPanelWidth;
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
  if (paysInPanels(lowering, rows, meta.sizes.back(), depth)) {
    left = lowering.inMemory(left, meta.dtype);
    return sumInPanels(lowering, axes, serialAxes, factors(axes, serialAxes), std::identity());
  }
  if (!computesInF32(meta.dtype) || !pays || depth == 0) return sumOfProducts(lowering, {depth}, factors);
  const Node& source = input(*lowering.node, "self");
  Shape row(axes.end() - std::ssize(left.sizes()), axes.end());
  row.back() = serialAxes[0];
  for (size_t dim = 0; dim + 1 < row.size(); ++dim) row[dim] = left.sizes()[dim] == 1 ? 0 : row[dim];
  const Nest nest{Contraction{.left = {left.at(row)}, .right = {second}}, axes, serialAxes};
  Shape column = axes;
  column[column.size() - 2] = serialAxes[0];
  const Product product{nest, {&source, row.size() - 1, row.size() - 1}, row,
                        axes, &input(*lowering.node, "other"),           column};
  if (auto encoded = lowering.argument("exact").toBool() ? std::nullopt : lowerEncoded(lowering, product))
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
  const auto tapAt = [](const Shape& indices, Shape reduced) {
    reduced.insert(reduced.begin(), indices[1]);
    return reduced;
  };
  const Factors factors = [&](const Shape& indices, const Shape& reduced) {
    return std::vector{input.at(pixelAt(indices, reduced)), weight.at(tapAt(indices, reduced))};
  };
  const bool depthwise =
      window[0] == 1 && outputsInGroup.isConstant() && outputsInGroup.value() < kFewestTiled;
  if (depthwise && isFloat(meta.dtype) && provenLessEqual(product(window), kUnrolledWindow) &&
      product(window).isConstant()) {
    return unrolledSumOfProducts(lowering, window, factors);
  }
  const bool inPanels = !depthwise && paysInPanels(lowering, estimate(floorDiv(meta.numel(), meta.sizes[1])),
                                                   outputsInGroup, product(window));
  if (depthwise || (!computesInF32(meta.dtype) && !inPanels)) return sumOfProducts(lowering, window, factors);

  Shape extents = meta.sizes;
  extents.erase(extents.begin() + 1);
  extents.insert(extents.end(), {groups, outputsInGroup});
  const Shape axes = makeAxes("i", extents);
  Shape indices(axes.begin(), axes.end() - 2);
  indices.insert(indices.begin() + 1, axes[axes.size() - 2] * outputsInGroup + axes.back());
  const Shape serialAxes = makeAxes("r", window);
  if (inPanels) {
    input = lowering.inMemory(input, meta.dtype);
    return sumInPanels(lowering, axes, serialAxes, factors(indices, serialAxes), [&](Shape at) {
      const Sym channel = at[1];
      at.erase(at.begin() + 1);
      at.insert(at.end(), {floorDiv(channel, outputsInGroup), mod(channel, outputsInGroup)});
      return at;
    });
  }
  const std::vector<Expr> pair = factors(indices, serialAxes);
  Nest nest{Contraction{.left = {pair[0]}, .right = {pair[1]}}, axes, serialAxes};
  std::rotate(nest.serialAxes.begin(), nest.serialAxes.begin() + 1, nest.serialAxes.end());
  const Activations image{lowering.argument("input").toNode(), 1, 1};
  if (auto encoded =
          lowerEncoded(lowering, {nest, image, pixelAt(indices, serialAxes), indices,
                                  lowering.argument("weight").toNode(), tapAt(indices, serialAxes)}))
    return *encoded;
  if (lowering.options.target.savesMultiplications) {
    if (auto transformed = lowerWinograd(lowering)) return *transformed;
  }
  input = loaded(lowering, input);
  if (estimate(window[0]) >= kPanelWidth && product(window) != window[0])
    input = withChannelsLast(lowering, input);
  weight = packedOrLoaded(lowering, weight);
  return addProduct(lowering, axes, serialAxes, factors(indices, serialAxes), indices);
}

}  // namespace ingot::loop
