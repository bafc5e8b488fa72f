#include <algorithm>

#include "passes/analysis/attention.h"
#include "passes/optimize/passes.h"
#include "passes/optimize/rules.h"

namespace ingot {
namespace {

/// Builds the call for one match.
class Fusion {
 public:
  Fusion(const WrittenAttention& found, Matcher& matcher, const Builder& traced)
      : found_(found), matcher_(matcher), traced_(traced), dtype_(found.products->meta().dtype) {
    // The grouping in which a mask is applied lets that mask stay broadcast.
    const Shape sizes =
        paddedTo(3, (found.steps.empty() ? found.products : found.steps.back().node)->meta().sizes);
    batch_ = {product(std::span(sizes).first(sizes.size() - 3)), sizes[sizes.size() - 3]};
  }

  Tensor build() {
    for (const WrittenAttention::Step& step : found_.steps) apply(step);
    const Tensor key =
        prim::permute(regrouped(traced_(found_.transposedKey), *found_.products), {0, 1, 3, 2});
    const Tensor query = regrouped(traced_(found_.query), *found_.products);
    const Tensor value = regrouped(traced_(found_.value), *found_.result);
    return prim::reshape(prim::attention(query, key, value, bias_, scale_, false, kept_, found_.safe),
                         found_.result->meta().sizes);
  }

 private:
  /// Broadcasts `x` to the batch of `node`, and regroups that as attention's.
  Tensor regrouped(const Tensor& x, const Node& node) const {
    Shape sizes = node.meta().sizes;
    std::copy(x.sizes().end() - 2, x.sizes().end(), sizes.end() - 2);
    return prim::reshape(prim::expand(x, sizes), {batch_[0], batch_[1], x.size(-2), x.size(-1)});
  }

  /// A map's operand with four dimensions, still broadcast where it can be.
  Tensor mask(const Arg& operand, const Node& map, DType dtype) const {
    Tensor x = traced_(operand);
    if (x.isNumber()) x = prim::full({}, x.number(), dtype, map.meta().device);
    const Shape target = paddedTo(4, map.meta().sizes);
    const bool isOneMatrix = product(std::span(x.sizes()).first(std::max<int64_t>(x.rank() - 2, 0))) == 1;
    const bool groupsAlike = target.size() == 4 && target[0] == batch_[0] && target[1] == batch_[1];
    if (x.rank() <= 4 && (isOneMatrix || groupsAlike)) return prim::reshape(x, paddedTo(4, x.sizes()));
    return regrouped(prim::reshape(x, paddedTo(2, x.sizes())), map);
  }

  void apply(const WrittenAttention::Step& step) {
    using enum ScalarOp;
    const ScalarOp op = step.op;
    if (op == Mul || op == Div) {
      const double factor = fillValue(step.operand, dtype_, matcher_.effects)
                                .value_or(*matcher_.number(step.operand))
                                .toDouble();
      scale_ = op == Mul ? scale_ * factor : scale_ / factor;
      if (bias_.defined()) bias_ = prim::map(op, {bias_, factor}, dtype_);
      return;
    }
    const Tensor other = mask(step.operand, *step.node, dtype_);
    const Tensor before = bias_.defined() ? bias_ : Tensor(0);
    if (op != Where) {
      bias_ = op == Add && !bias_.defined() ? other : prim::map(op, {before, other}, dtype_);
      return;
    }
    Tensor keeps = mask(step.kept.isNone() ? step.hidden : step.kept, *step.node, DType::Bool);
    if (step.kept.isNone()) keeps = prim::map(Not, {keeps}, DType::Bool);
    bias_ = prim::map(Where, {keeps, before, other}, dtype_);
    kept_ = kept_.defined() ? prim::map(And, {kept_, keeps}, DType::Bool) : keeps;
  }

  const WrittenAttention& found_;
  Matcher& matcher_;
  const Builder& traced_;
  DType dtype_;
  /// Attention's batch and heads.
  Shape batch_;
  double scale_ = 1;
  Tensor bias_;
  Tensor kept_;
};

Replacement fused(Matcher& matcher, const Match& product) {
  const auto found = matcher.effects.ignoresLayout() ? findAttention(matcher, product) : std::nullopt;
  // Products with weights are faster as they are, because weights are packed ahead of time.
  const auto isWeight = [](const Arg& arg) { return arg.toNode()->kind == Node::Kind::GetAttr; };
  if (!found || isWeight(found->value) || isWeight(found->transposedKey)) return nullptr;
  return [&matcher, found](const Builder& traced) { return Fusion(*found, matcher, traced).build(); };
}

}  // namespace

Graph fuseAttention(const Graph& graph) {
  Graph checked = rewrite(graph, nullptr);
  const auto result = applyRules(checked, {{attentionPattern(), fused}});
  // Simplifying merges the new views with those that transposed the key and repeated heads.
  return result ? simplify(*result) : std::move(checked);
}

}  // namespace ingot
