// Attention over a KV cache. The heads that share keys become the queries of one tile, so that each key is
// read once, and only as far as the mask shows the cache to be filled.
#include <algorithm>
#include <limits>

#include "passes/loop/lower/attention_inputs.h"

namespace ingot::loop {
namespace {

/// Fewer keys are about one block of the tiled kernel.
constexpr int64_t kFewestKeys = 64;
/// With fewer, finding the range would take a GPU longer than reading them all.
constexpr int64_t kFewestKeysForLaunch = 256;
/// The units of work that threads should have to share, if each then still has that many keys.
constexpr int64_t kWantedUnits = 16;
constexpr int64_t kMostParts = 8;
constexpr int64_t kShortestPart = 96;

Expr apply(ScalarOp op, const Expr& a, const Expr& b) { return Expr::apply(op, {a, b}); }
Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  return Expr::apply(ScalarOp::Where, {condition, a, b});
}

/// Narrows the form's range of keys to one of `count` equal parts.
void takePart(Attention& form, const Sym& part, int64_t count) {
  const Expr length = apply(ScalarOp::Sub, *form.seenTo, *form.seenFrom);
  const Expr rounded = apply(ScalarOp::Add, length, Expr::index(count - 1));
  const Expr share =
      apply(ScalarOp::Max, apply(ScalarOp::Div, rounded, Expr::index(count)), Expr::index(kShortestPart));
  const Expr first = apply(ScalarOp::Add, *form.seenFrom, apply(ScalarOp::Mul, share, Expr::index(part)));
  form.seenFrom = apply(ScalarOp::Min, first, *form.seenTo);
  form.seenTo = apply(ScalarOp::Min, apply(ScalarOp::Add, first, share), *form.seenTo);
  form.isPartial = true;
}

/// `partial(part, feature)` is what the partial attention gave for one head.
Expr combined(const std::function<Expr(int64_t part, const Sym& feature)>& partial, int64_t parts,
              const Sym& feature, const Sym& features, bool safe) {
  const Expr zero = Expr::constant(0, DType::F32);
  Expr largest = partial(0, features);
  for (int64_t part = 1; part < parts; ++part)
    largest = apply(ScalarOp::Max, largest, partial(part, features));
  const Expr shift =
      where(apply(ScalarOp::Eq, largest, identityOf(Combiner::Max, DType::F32)), zero, largest);
  Expr mixed = zero;
  Expr total = zero;
  for (int64_t part = 0; part < parts; ++part) {
    const Expr factor = Expr::apply(ScalarOp::Exp, {apply(ScalarOp::Sub, partial(part, features), shift)});
    mixed = Expr::apply(ScalarOp::Fma, {factor, partial(part, feature), mixed});
    total = Expr::apply(ScalarOp::Fma, {factor, partial(part, features + 1), total});
  }
  const Expr mean = apply(ScalarOp::Div, mixed, total);
  return safe ? where(apply(ScalarOp::Eq, total, zero), mixed, mean) : mean;
}

}  // namespace

std::optional<KeyRange> findSeenKeys(Lowering& lowering, const AttentionInputs& in) {
  const Sym& keys = in.key.sizes()[2];
  if (!in.bias || in.kept || in.bias->sizes()[1] != 1 || in.bias->sizes()[3] != keys ||
      estimate(keys) < kFewestKeys)
    return std::nullopt;
  if (lowering.options.target.mergesLaunches && bounds(keys).max < kFewestKeysForLaunch) return std::nullopt;
  const auto [entry, isNew] = lowering.seenKeys.try_emplace(lowering.argument("bias").toNode());
  if (!isNew) return entry->second;
  const Shape sizes = {in.bias->sizes()[0], in.bias->sizes()[2]};
  const auto extreme = [&](Combiner combiner, int64_t shift, const Sym& ifHidden) {
    return lowering.reduce(DType::I64, sizes, {keys}, combiner, [&](const Shape& i, const Shape& r) {
      const Expr isHidden = apply(ScalarOp::Le, toMathType(in.bias->at({i[0], 0, i[1], r[0]})),
                                  Expr::constant(std::numeric_limits<float>::lowest(), DType::F32));
      return where(isHidden, Expr::index(ifHidden), Expr::index(r[0] + shift));
    });
  };
  const Lowered from = extreme(Combiner::Min, 0, keys);
  const Lowered to = extreme(Combiner::Max, 1, 0);
  // A finite bias that hides every key gives them all the same weight.
  const auto unlessEmpty = [&](const Lowered& bound, const Sym& whole) {
    return Lowered(sizes, [&](const Shape& i) {
      return where(apply(ScalarOp::Le, to.at(i), Expr::index(0)), Expr::index(whole), bound.at(i));
    });
  };
  return entry->second = {unlessEmpty(from, 0), unlessEmpty(to, keys)};
}

std::optional<Lowered> lowerDecodeAttention(Lowering& lowering, const AttentionInputs& in) {
  const TensorMeta& meta = lowering.node->meta();
  const Sym& groups = in.key.sizes()[1];
  const Sym& keys = in.key.sizes()[2];
  const Sym& features = meta.sizes[3];
  const auto isFixed = [](const Sym& size) { return size.isConstant() && size != 0; };
  const Target& target = lowering.options.target;
  if ((target.readsPanels ? meta.dtype : mathType(meta.dtype)) != DType::F32 || meta.sizes[2] != 1 ||
      in.causal || estimate(keys) < kFewestKeys ||
      !std::ranges::all_of(Shape{meta.sizes[1], groups, in.key.sizes()[3], features}, isFixed) ||
      std::max(in.key.sizes()[3].value(), features.value()) > target.mostTiledFeatures)
    return std::nullopt;
  const int64_t parts =
      !target.splitsReductions || bounds(keys).max < 4 * kShortestPart
          ? 1
          : std::min(ceilDiv(kWantedUnits, std::max<int64_t>(estimate(meta.sizes[0] * groups), 1)).value(),
                     kMostParts);
  const Sym heads = in.headsInGroup();
  const Shape sizes = {meta.sizes[0], heads, groups * parts, features + (parts > 1 ? 2 : 0)};
  Nest nest{.axes = makeAxes("i", sizes), .serialAxes = makeAxes("r", {keys, in.key.sizes()[3]})};
  const AttentionAxes at(nest);
  const Sym group = floorDiv(at.head, parts);
  const Sym head = group * heads + at.query;
  const auto mask = [&](const std::optional<Lowered>& given) -> std::optional<Expr> {
    if (!given) return std::nullopt;
    return Expr::cast(given->at({at.batch, head, 0, at.key}), DType::F32);
  };
  const std::optional<KeyRange> seen = findSeenKeys(lowering, in);
  const auto [values, format] =
      inCommonFormat(lowering, {packedOrLoaded(lowering, in.query).at({at.batch, head, 0, at.keyFeature}),
                                loaded(lowering, in.key).at({at.batch, group, at.key, at.keyFeature}),
                                loaded(lowering, in.value).at({at.batch, group, at.key, at.valueFeature})});
  Attention form{.query = values[0],
                 .key = values[1],
                 .value = values[2],
                 .format = format,
                 .bias = mask(in.bias),
                 .kept = mask(in.kept),
                 .seenFrom = seen ? seen->from.at({at.batch, 0}) : Expr::index(0),
                 .seenTo = seen ? seen->to.at({at.batch, 0}) : Expr::index(keys),
                 .scale = in.scale,
                 .safe = in.safe};
  if (parts > 1) takePart(form, mod(at.head, parts), parts);
  nest.form = std::move(form);
  if (parts == 1) return addTiled(lowering, std::move(nest), {at.batch, head, 0, at.valueFeature});

  const BufferId partial = lowering.temporary(DType::F32, sizes);
  nest.stores = {{lowering.program.load(partial, nest.axes), Expr::reduced(DType::F32)}};
  lowering.add(std::move(nest));
  return lowering.contentsOf(lowering.compute(meta.dtype, meta.sizes, [&](const Shape& i) {
    const auto ofHead = [&](int64_t part, const Sym& feature) {
      return lowering.program.load(partial,
                                   {i[0], mod(i[1], heads), in.groupOf(i[1]) * parts + part, feature});
    };
    return combined(ofHead, parts, i[3], features, in.safe);
  }));
}

}  // namespace ingot::loop
