// Matmul, convolution and attention: register-tiled where that pays, and as plain loops for every other case.
#include <algorithm>
#include <limits>

#include "ir/support/error.h"
#include "passes/loop/lower/lowering.h"

namespace ingot::loop {
namespace {

/// With fewer rows or columns than this, most of a tile would be idle, or packing would cost as much as the
/// product itself.
constexpr int64_t kFewestTiled = 4;
/// Depthwise windows up to this size are combined without a loop.
constexpr int64_t kUnrolledWindow = 49;

using Factors = std::function<std::vector<Expr>(const Shape& indices, const Shape& reduced)>;

bool computesInF32(DType dtype) { return mathType(dtype) == DType::F32; }

Expr multiply(const std::vector<Expr>& factors) {
  return Expr::apply(ScalarOp::Mul, {toMathType(factors[0]), toMathType(factors[1])});
}

/// An operand that a tiled kernel reads from memory on every target.
Lowered loaded(Lowering& lowering, const Lowered& value) {
  if (!lowering.preferences.readsPanels && isWidenedLoad(value.element())) return value;
  return lowering.inMemory(value, lowering.preferences.readsPanels ? DType::F32 : value.dtype());
}

/// An operand that a tiled kernel either packs, whatever its expression, or stages from memory.
Lowered packedOrLoaded(Lowering& lowering, const Lowered& value) {
  return lowering.preferences.readsPanels ? value : loaded(lowering, value);
}

/// Adds a tiled nest whose result, at its axes, is the element `indices` of the node's value.
Lowered addTiled(Lowering& lowering, Nest nest, const Shape& indices) {
  const TensorMeta& meta = lowering.node->meta();
  const BufferId buffer = lowering.temporary(meta.dtype, meta.sizes);
  for (Expr& operand : nest.operands) operand = toMathType(operand);
  nest.stores = {{lowering.program.load(buffer, indices), Expr::cast(Expr::reduced(DType::F32), meta.dtype)}};
  lowering.add(std::move(nest));
  return lowering.contentsOf(buffer);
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

struct AttentionInputs {
  Lowered query;
  Lowered key;
  Lowered value;
  std::optional<Lowered> bias;
  std::optional<Lowered> kept;
  double scale = 1;
  bool causal = false;
  bool safe = true;

  Sym groupOf(const Sym& head) const { return floorDiv(head, floorDiv(query.sizes()[1], key.sizes()[1])); }
};

Lowered plainAttention(Lowering& lowering, const AttentionInputs& in) {
  const TensorMeta& meta = lowering.node->meta();
  const DType dtype = mathType(meta.dtype);
  const Expr zero = Expr::constant(0, dtype);
  const Expr lowest = identityOf(Combiner::Max, dtype);
  const Sym& keys = in.key.sizes()[2];
  const Shape sizes = {meta.sizes[0], meta.sizes[1], meta.sizes[2], keys};
  const auto reduceRows = [&](const Lowered& source, Combiner combiner) {
    return lowering.reduce(
        dtype, {sizes[0], sizes[1], sizes[2], 1}, {keys}, combiner,
        [&](const Shape& i, const Shape& r) { return source.at({i[0], i[1], i[2], r[0]}); });
  };
  const Lowered products =
      lowering.reduce(dtype, sizes, {in.key.sizes()[3]}, Combiner::Sum, [&](const Shape& i, const Shape& r) {
        return multiply(
            {in.query.at({i[0], i[1], i[2], r[0]}), in.key.at({i[0], in.groupOf(i[1]), i[3], r[0]})});
      });
  const Lowered scores = lowering.contentsOf(lowering.compute(dtype, sizes, [&](const Shape& i) {
    Expr score = multiply({products.at(i), Expr::constant(in.scale, dtype)});
    if (in.kept) score = Expr::apply(ScalarOp::Where, {in.kept->at(i), score, zero});
    if (in.bias) score = Expr::apply(ScalarOp::Add, {score, toMathType(in.bias->at(i))});
    if (!in.causal) return score;
    return Expr::apply(ScalarOp::Where,
                       {Expr::apply(ScalarOp::Le, {Expr::index(i[3]), Expr::index(i[2])}), score, lowest});
  }));
  const Lowered largest = reduceRows(scores, Combiner::Max);
  const Lowered weights = lowering.contentsOf(lowering.compute(dtype, sizes, [&](const Shape& i) {
    const Expr shift = Expr::apply(ScalarOp::Where,
                                   {Expr::apply(ScalarOp::Eq, {largest.at(i), lowest}), zero, largest.at(i)});
    return Expr::apply(ScalarOp::Exp, {Expr::apply(ScalarOp::Sub, {scores.at(i), shift})});
  }));
  const Lowered total = reduceRows(weights, Combiner::Sum);
  const Lowered mixed =
      lowering.reduce(dtype, meta.sizes, {keys}, Combiner::Sum, [&](const Shape& i, const Shape& r) {
        return multiply(
            {weights.at({i[0], i[1], i[2], r[0]}), in.value.at({i[0], in.groupOf(i[1]), r[0], i[3]})});
      });
  return lowering.contentsOf(lowering.compute(meta.dtype, meta.sizes, [&](const Shape& i) {
    Expr mean = Expr::apply(ScalarOp::Div, {mixed.at(i), total.at(i)});
    if (!in.safe) return mean;
    // Zero weights leave zeros in `mixed`, or NaN where a value is not finite.
    return Expr::apply(ScalarOp::Where, {Expr::apply(ScalarOp::Eq, {total.at(i), zero}), mixed.at(i), mean});
  }));
}

/// The tiled kernel holds consecutive queries in a vector, so it wants them consecutive in the bias too.
Lowered withQueriesInnermost(Lowering& lowering, const Arg& arg) {
  const Lowered& bias = lowering.valueOf(arg);
  if (!lowering.preferences.readsPanels) return bias;
  if (bias.sizes()[2] == 1 || !bias.element().isLoad() || lowering.isWeight(bias)) return bias;
  const auto [entry, isNew] = lowering.transposedBiases.try_emplace(arg.toNode());
  if (isNew) {
    const BufferId buffer =
        lowering.compute(DType::F32, bias.sizes(), [&](const Shape& i) { return bias.at(i); });
    lowering.program.buffers[buffer].strides = stridesInOrder(bias.sizes(), Dims{0, 1, 3, 2});
    entry->second = lowering.contentsOf(buffer);
  }
  return entry->second;
}

}  // namespace

Lowered lowerMatmul(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  Lowered left = lowering.argument(0);
  Lowered right = lowering.argument(1);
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
  const bool pays = estimate(meta.sizes.back()) >= kFewestTiled &&
                    (rows >= kFewestTiled || lowering.isWeight(right) || !lowering.preferences.readsPanels);
  if (!computesInF32(meta.dtype) || !pays || depth == 0) return sumOfProducts(lowering, {depth}, factors);
  left = loaded(lowering, left);
  right = packedOrLoaded(lowering, right);
  return addTiled(lowering,
                  {.form = Nest::Form::Contraction,
                   .axes = axes,
                   .serialAxes = serialAxes,
                   .operands = factors(axes, serialAxes)},
                  axes);
}

Lowered lowerConvolution(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  Lowered input = lowering.argument(0);
  Lowered weight = lowering.argument(1);
  const Dims stride = lowering.node->args[2].toDims();
  const Dims dilation = lowering.node->args[3].toDims();
  const int64_t groups = lowering.node->args[4].toInt();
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

  if (lowering.preferences.savesMultiplications) {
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
  return addTiled(lowering,
                  {.form = Nest::Form::Contraction,
                   .axes = axes,
                   .serialAxes = serialAxes,
                   .operands = factors(indices, serialAxes)},
                  indices);
}

Lowered lowerAttention(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const Args& args = lowering.node->args;
  AttentionInputs in{.query = lowering.argument(0),
                     .key = lowering.argument(1),
                     .value = lowering.argument(2),
                     .scale = args[4].toDouble(),
                     .causal = args[5].toBool(),
                     .safe = args[7].toBool()};
  if (!args[3].isNone()) in.bias = lowering.argument(3);
  if (!args[6].isNone()) in.kept = lowering.argument(6);
  const Shape reduced = {in.key.sizes()[2], in.key.sizes()[3]};
  const bool tiles =
      computesInF32(meta.dtype) && reduced[1].isConstant() && meta.sizes[3].isConstant() &&
      product(reduced) != 0 && estimate(meta.sizes[2]) >= lowering.preferences.fewestTiledQueries &&
      std::max(reduced[1].value(), meta.sizes[3].value()) <= lowering.preferences.mostTiledFeatures;
  if (!tiles) return plainAttention(lowering, in);

  Nest nest{.form = Nest::Form::Attention,
            .axes = makeAxes("i", {meta.sizes[0], meta.sizes[2], meta.sizes[1], meta.sizes[3]}),
            .serialAxes = makeAxes("r", reduced),
            .scale = in.scale,
            .causal = in.causal,
            .safe = in.safe};
  const Shape indices = {nest.axes[0], nest.axes[2], nest.axes[1], nest.axes[3]};
  const Sym& batch = indices[0];
  const Sym group = in.groupOf(indices[1]);
  const Sym& key = nest.serialAxes[0];
  nest.operands = {packedOrLoaded(lowering, in.query).at({batch, indices[1], indices[2], nest.serialAxes[1]}),
                   loaded(lowering, in.key).at({batch, group, key, nest.serialAxes[1]}),
                   loaded(lowering, in.value).at({batch, group, key, indices[3]})};
  for (const Arg& mask : {args[3], args[6]}) {
    if (mask.isNone()) continue;
    const Expr element = withQueriesInnermost(lowering, mask).at({batch, indices[1], indices[2], key});
    nest.operands.push_back(Expr::cast(element, DType::F32));
  }
  return addTiled(lowering, std::move(nest), indices);
}

}  // namespace ingot::loop
