#include "passes/optimize/simplify_attention.h"

#include <limits>

#include "ir/kernels/elements.h"
#include "ir/replay/replay.h"
#include "passes/analysis/constants.h"
#include "passes/optimize/dce.h"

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

class AttentionSimplifier {
 public:
  explicit AttentionSimplifier(const Graph& graph)
      : effects_(graph), constants_(graph, effects_, kElementLimit) {}

  std::optional<Arg> rewritten(const Node& node, const Resolver& resolve) {
    if (effects_.purePrimitive(node) != Primitive::Attention) return std::nullopt;
    const Tensor query = resolve(node.args[0]).toTensor();
    Tensor key = resolve(node.args[1]).toTensor();
    Tensor value = resolve(node.args[2]).toTensor();
    const Node* keyRepeat = repeatOfHeads(*node.args[1].toNode());
    const Node* valueRepeat = repeatOfHeads(*node.args[2].toNode());
    if (keyRepeat != nullptr && valueRepeat != nullptr &&
        keyRepeat->meta().sizes[2] == valueRepeat->meta().sizes[2]) {
      key = distinctHeads(*keyRepeat, resolve);
      value = distinctHeads(*valueRepeat, resolve);
    }
    bool causal = node.args[5].toBool();
    const Tensor kept = resolve(node.args[6]).toTensor();
    const bool safe = node.args[7].toBool();
    Tensor bias;
    if (kept.defined()) {
      bias = smallestForm(*node.args[3].toNode(), resolve);
    } else if (!node.args[3].isNone() && !isZero(node.args[3], query.dtype())) {
      const Tensor constant = constants_.valueOf(*node.args[3].toNode());
      // A causal kernel never sees a NaN among the later keys, which an ordinary softmax would spread.
      if (safe && constant.defined() && isCausalMask(constant, query.size(2), key.size(2), causal)) {
        causal = true;
      } else {
        bias = smallestForm(*node.args[3].toNode(), resolve);
      }
    }
    return prim::attention(query, key, value, bias, node.args[4].toDouble(), causal, kept, safe);
  }

 private:
  /// For a reshape of [B, G, 1, S, E] expanded to [B, G, R, S, E] into [B, G * R, S, E], the expand.
  const Node* repeatOfHeads(const Node& heads) const {
    if (effects_.purePrimitive(heads) != Primitive::Reshape) return nullptr;
    const Node* expand = heads.args[0].toNode();
    if (effects_.purePrimitive(*expand) != Primitive::Expand) return nullptr;
    const Shape& source = expand->args[0].toNode()->meta().sizes;
    const Shape& sizes = expand->meta().sizes;
    if (source.size() != 5 || sizes.size() != 5 || source[2] != 1) return nullptr;
    return heads.meta().sizes == Shape{sizes[0], sizes[1] * sizes[2], sizes[3], sizes[4]} ? expand : nullptr;
  }

  static Tensor distinctHeads(const Node& expand, const Resolver& resolve) {
    const auto withoutRepeats = [](const Shape& sizes) {
      return Shape{sizes[0], sizes[1], sizes[3], sizes[4]};
    };
    const Tensor source = resolve(expand.args[0]).toTensor();
    const Tensor heads = prim::reshape(source, withoutRepeats(source.sizes()));
    const Shape sizes = withoutRepeats(expand.meta().sizes);
    return heads.sizes() == sizes ? heads : prim::expand(heads, sizes);
  }

  bool isZero(const Arg& bias, DType dtype) {
    std::optional<Scalar> element = fillValue(bias, dtype, effects_);
    if (!element) {
      const Tensor constant = constants_.valueOf(*bias.toNode());
      if (constant.defined()) element = commonElement(constant);
    }
    return element && element->is(0);
  }

  /// Attention broadcasts its bias by itself.
  Tensor smallestForm(Node& bias, const Resolver& resolve) const {
    Node* source = &bias;
    while (effects_.purePrimitive(*source) == Primitive::Expand) source = source->args[0].toNode();
    Tensor tensor = resolve(source).toTensor();
    if (tensor.rank() < 4) {
      Shape sizes = tensor.sizes();
      sizes.insert(sizes.begin(), 4 - sizes.size(), 1);
      tensor = prim::reshape(tensor, sizes);
    }
    return tensor;
  }

  Effects effects_;
  Constants constants_;
};

}  // namespace

Graph simplifyAttention(const Graph& graph) {
  const Graph checked = rewrite(graph, nullptr);
  AttentionSimplifier simplifier(checked);
  return removeDeadCode(rewrite(checked, [&](const Node& node, const Resolver& resolve) {
    return simplifier.rewritten(node, resolve);
  }));
}

}  // namespace ingot
