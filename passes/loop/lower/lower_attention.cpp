// Attention: register-tiled where that pays, and as plain reductions for every other case.
#include <algorithm>

#include "passes/loop/lower/attention_inputs.h"

namespace ingot::loop {
namespace {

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
        return multiplied(in.query.at({i[0], i[1], i[2], r[0]}),
                          in.key.at({i[0], in.groupOf(i[1]), i[3], r[0]}));
      });
  const Lowered scores = lowering.contentsOf(lowering.compute(dtype, sizes, [&](const Shape& i) {
    Expr score = multiplied(products.at(i), Expr::constant(in.scale, dtype));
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
        return multiplied(weights.at({i[0], i[1], i[2], r[0]}),
                          in.value.at({i[0], in.groupOf(i[1]), r[0], i[3]}));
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
  if (!lowering.options.target.readsPanels) return bias;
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

/// Pairs of features for the queries and keys, and pairs of keys for the values.
std::vector<Expr> inBf16Words(Lowering& lowering, const AttentionInputs& in, const AttentionAxes& at) {
  const Sym group = in.groupOf(at.head);
  const auto stage = [&](std::string_view name, const Sym& head, const Sym& row) {
    const Staged staged = stageFloats(lowering, {lowering.argument(name).toNode(), 3});
    return Expr::load(staged.buffer, DType::I32, {at.batch, head, row, at.keyFeature * 2});
  };
  Shape sizes = in.value.sizes();
  sizes[2] = ceilDiv(sizes[2], 2);
  const BufferId values = lowering.compute(DType::I32, sizes, [&](const Shape& i) {
    return bf16Word([&](const Sym& key) { return in.value.at({i[0], i[1], key, i[3]}); }, i[2] * 2,
                    in.value.sizes()[2]);
  });
  lowering.program.buffers[values].strides = contiguousStrides(sizes);
  return {stage("query", at.head, at.query), stage("key", group, at.key),
          lowering.program.load(values, {at.batch, group, floorDiv(at.key, 2), at.valueFeature})};
}

std::pair<std::vector<Expr>, Format> inFloats(Lowering& lowering, const AttentionInputs& in,
                                              const AttentionAxes& at) {
  const Sym group = in.groupOf(at.head);
  const bool rounds = !lowering.options.target.readsPanels && lowering.options.precision == Precision::Bf16;
  return inCommonFormat(lowering,
                        {packedOrLoaded(lowering, in.query).at({at.batch, at.head, at.query, at.keyFeature}),
                         loaded(lowering, in.key).at({at.batch, group, at.key, at.keyFeature}),
                         loaded(lowering, in.value).at({at.batch, group, at.key, at.valueFeature})},
                        rounds ? DType::BF16 : DType::F32);
}

}  // namespace

Lowered lowerAttention(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const Target& target = lowering.options.target;
  AttentionInputs in{.query = lowering.operand("query"),
                     .key = lowering.operand("key"),
                     .value = lowering.operand("value"),
                     .scale = lowering.argument("scale").toDouble(),
                     .causal = lowering.argument("causal").toBool(),
                     .safe = lowering.argument("safe").toBool()};
  if (!lowering.argument("bias").isNone()) in.bias = lowering.operand("bias");
  if (!lowering.argument("kept").isNone()) in.kept = lowering.operand("kept");
  Shape reduced = {in.key.sizes()[2], in.key.sizes()[3]};
  const bool tiles = computesInF32(meta.dtype) && reduced[1].isConstant() && meta.sizes[3].isConstant() &&
                     product(reduced) != 0 && estimate(meta.sizes[2]) >= target.fewestTiledQueries &&
                     std::max(reduced[1].value(), meta.sizes[3].value()) <= target.mostTiledFeatures;
  if (auto decoded = lowerDecodeAttention(lowering, in)) return *decoded;
  if (!tiles) return plainAttention(lowering, in);

  const bool inBf16 = target.readsPanels && multipliesBf16(lowering, meta.dtype == DType::BF16);
  const bool inIntegers = !inBf16 && attendsInIntegers(lowering, in);
  if (inBf16 || inIntegers) reduced[1] = ceilDiv(reduced[1], 2);
  Nest nest{.axes = makeAxes("i", {meta.sizes[0], meta.sizes[2], meta.sizes[1], meta.sizes[3]}),
            .serialAxes = makeAxes("r", reduced)};
  const AttentionAxes at(nest);
  Attention form{.scale = in.scale, .safe = in.safe};
  Expr result = Expr::reduced(DType::F32);
  if (inIntegers) {
    result = stageIntegerAttention(lowering, in, at, form);
  } else {
    const auto [values, format] =
        inBf16 ? std::pair(inBf16Words(lowering, in, at), kBf16Pairs) : inFloats(lowering, in, at);
    std::tie(form.query, form.key, form.value, form.format) =
        std::tie(values[0], values[1], values[2], format);
  }
  const auto mask = [&](std::string_view name) -> std::optional<Expr> {
    if (lowering.argument(name).isNone()) return std::nullopt;
    return Expr::cast(
        withQueriesInnermost(lowering, lowering.argument(name)).at({at.batch, at.head, at.query, at.key}),
        DType::F32);
  };
  if (const std::optional<KeyRange> seen = findSeenKeys(lowering, in)) {
    form.seenFrom = seen->from.at({at.batch, at.query});
    form.seenTo = seen->to.at({at.batch, at.query});
  }
  form.bias = mask("bias");
  form.kept = mask("kept");
  if (in.causal) form.keyEnd = Expr::index(at.query + 1);
  nest.form = std::move(form);
  return addTiled(lowering, std::move(nest), {at.batch, at.head, at.query, at.valueFeature}, result);
}

}  // namespace ingot::loop
