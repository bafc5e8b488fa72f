#include <limits>

#include "ir/kernels/elements.h"
#include "passes/optimize/passes.h"
#include "passes/optimize/rules.h"

namespace ingot {
namespace {

/// Masks too large to keep as constants are still worth looking at, up to 4096 by 4096.
constexpr int64_t kElementLimit = 1 << 24;

/// What models add to a score to hide it, where they avoid -inf. In f16 that is small enough to be
/// outweighed.
double hidingBias(DType dtype) {
  switch (dtype) {
    case DType::BF16: return -0x1.fep127;
    case DType::F32: return std::numeric_limits<float>::lowest();
    case DType::F64: return std::numeric_limits<double>::lowest();
    default: return -std::numeric_limits<double>::infinity();
  }
}

/// Whether the bias is zero wherever a causal query looks, and hides the rest unless `causal` does.
bool isCausalMask(const Tensor& bias, const Sym& queries, const Sym& keys, bool causal) {
  if (!queries.isConstant() || !keys.isConstant()) return false;
  const Tensor compact = withoutBroadcasting(bias);
  const Shape sizes = {compact.size(0), compact.size(1), queries, keys};
  if (product(sizes).value() > kElementLimit) return false;
  const std::vector<double> values = kernels::readAll<double>(compact, sizes);
  const int64_t rows = queries.value();
  const int64_t columns = keys.value();
  const double hiding = hidingBias(bias.dtype());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool visible = i % columns <= i / columns % rows;
    const bool fits = visible ? values[i] == 0 : causal || values[i] <= hiding;
    if (!fits) return false;
  }
  return true;
}

/// For a reshape of [B, G, 1, S, E] expanded to [B, G, R, S, E] into [B, G * R, S, E], the expand.
const Node* repeatOfHeads(Matcher& matcher, const Arg& heads) {
  static const Graph pattern = parsePattern("prim.reshape(expand & prim.expand(source, _), _)");
  const auto match = matcher.match(pattern, heads);
  if (!match) return nullptr;
  const Shape& source = match->node("source").meta().sizes;
  const Shape& sizes = match->node("expand").meta().sizes;
  if (source.size() != 5 || sizes.size() != 5 || source[2] != 1) return nullptr;
  return metaOf(heads)->sizes == Shape{sizes[0], sizes[1] * sizes[2], sizes[3], sizes[4]}
             ? &match->node("expand")
             : nullptr;
}

Tensor distinctHeads(const Node& expand, const Builder& traced) {
  const auto withoutRepeats = [](const Shape& sizes) {
    return Shape{sizes[0], sizes[1], sizes[3], sizes[4]};
  };
  const Tensor source = traced(argument(expand, "self"));
  const Tensor heads = prim::reshape(source, withoutRepeats(source.sizes()));
  const Shape sizes = withoutRepeats(expand.meta().sizes);
  return heads.sizes() == sizes ? heads : prim::expand(heads, sizes);
}

bool isZero(Matcher& matcher, const Arg& bias) {
  std::optional<Scalar> element = fillValue(bias, metaOf(bias)->dtype, matcher.effects);
  if (!element && matcher.constant(bias).defined()) element = commonElement(matcher.constant(bias));
  return element && element->is(0);
}

/// Attention broadcasts its bias by itself.
Tensor smallestForm(const Effects& effects, Node* bias, const Builder& traced) {
  while (effects.purePrimitive(*bias) == Primitive::Expand) bias = &input(*bias, "self");
  const Tensor tensor = traced(bias);
  return tensor.rank() < 4 ? prim::reshape(tensor, paddedTo(4, tensor.sizes())) : tensor;
}

Tensor simplified(Matcher& matcher, const Match& call, const Builder& traced) {
  const Node* keyRepeat = repeatOfHeads(matcher, call["key"]);
  const Node* valueRepeat = repeatOfHeads(matcher, call["value"]);
  const bool isGrouped = keyRepeat != nullptr && valueRepeat != nullptr &&
                         keyRepeat->meta().sizes[2] == valueRepeat->meta().sizes[2];
  const Tensor query = traced(call["query"]);
  const Tensor key = isGrouped ? distinctHeads(*keyRepeat, traced) : traced(call["key"]);
  const Tensor value = isGrouped ? distinctHeads(*valueRepeat, traced) : traced(call["value"]);
  const Tensor kept = traced(call["kept"]);
  const bool safe = call["safe"].toBool();
  bool causal = call["causal"].toBool();
  Tensor bias;
  if (!call["bias"].isNone() && (kept.defined() || !isZero(matcher, call["bias"]))) {
    // A causal kernel never sees a NaN among the later keys, which an ordinary softmax would spread.
    const Tensor constant = safe && !kept.defined() ? matcher.constant(call["bias"]) : Tensor();
    if (constant.defined() && isCausalMask(constant, query.size(2), key.size(2), causal)) {
      causal = true;
    } else {
      bias = smallestForm(matcher.effects, &call.node("bias"), traced);
    }
  }
  return prim::attention(query, key, value, bias, call["scale"].toDouble(), causal, kept, safe);
}

}  // namespace

Graph simplifyAttention(const Graph& graph) {
  static const Graph pattern =
      parsePattern("prim.attention(query, key, value, bias, scale, causal, kept, safe)");
  const auto propose = [](Matcher& matcher, const Match& call) -> Replacement {
    return std::bind_front(simplified, std::ref(matcher), call);
  };
  const Graph checked = rewrite(graph, nullptr);
  const auto result = applyRules(checked, {{pattern, propose}}, kElementLimit);
  return removeDeadCode(result ? *result : checked);
}

}  // namespace ingot
