#include <algorithm>

#include "ir/primitives/shape_rules.h"
#include "ir/replay/expansion.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {
namespace {

bool hasSameLayout(const Node& a, const Node& b) {
  const TensorMeta& first = a.annotation.tensor;
  const TensorMeta& second = b.annotation.tensor;
  return a.annotation.kind == Annotation::Kind::Tensor && b.annotation.kind == Annotation::Kind::Tensor &&
         first.subclass.empty() && second.subclass.empty() && first.dtype == second.dtype &&
         first.device == second.device && first.sizes == second.sizes && first.offset == second.offset &&
         hasStrides(first, second.strides) && !mayOverlapItself(first);
}

/// These matter in PyTorch: to autograd, or when a caller passes other strides than the example had.
bool mattersToPyTorch(const Node& node) {
  return node.target == "aten.detach.default" || choosesFormat(node);
}

/// The earlier node that a chain of views leads back to, if the chain changes nothing.
const Node* sameView(const Node& node) {
  constexpr int kMostViews = 4;
  const Node* source = &node;
  for (int i = 0; i < kMostViews && !mattersToPyTorch(*source) && source->target != kGetItem; ++i) {
    const auto expansion = expand(*source);
    if (!expansion || expansion->aliased.size() != 1 || !expansion->written.empty()) return nullptr;
    source = expansion->aliased.front();
    if (hasSameLayout(node, *source)) return source;
  }
  return nullptr;
}

/// The input of which the call makes an exact copy, as `x * 1` does and `x + 0.0` does not.
const Node* sameValue(const Node& node) {
  bool isPossible = false;
  node.forEachInput([&](const Node* input) { isPossible = isPossible || hasSameLayout(node, *input); });
  const auto expansion = isPossible && !mattersToPyTorch(node) ? expand(node) : std::nullopt;
  if (!expansion) return nullptr;
  const Graph simple = simplify(expansion->primitives);
  const std::vector<Node*> inputs = simple.placeholders();
  if (simple.nodes().size() != inputs.size() + 1 || simple.output().args.size() != 1) return nullptr;
  const Node* source =
      expansion->inputs[std::ranges::find(inputs, simple.output().args[0].toNode()) - inputs.begin()];
  return hasSameLayout(node, *source) ? source : nullptr;
}

}  // namespace

Graph removeNoOps(const Graph& graph) {
  Graph result = graph.clone();
  // Export adds one of these to each cast, and the annotations say the same. One with strides guards the
  // call.
  result.eraseIf([](const Node& node) {
    return node.target == "aten._assert_tensor_metadata.default" && expand(node).has_value() &&
           argument(node, "stride").isNone();
  });
  const Effects effects(result);
  const NodeSet escaping = escapingRoots(result);
  redirectUses(result, [&](Node& node) -> Node* {
    if (!effects.isSettled(node) || metaOf(&node) == nullptr || escaping.contains(&node)) return nullptr;
    const Node* view = sameView(node);
    return const_cast<Node*>(view != nullptr ? view : sameValue(node));
  });
  return removeDeadCode(result);
}

}  // namespace ingot::aten
