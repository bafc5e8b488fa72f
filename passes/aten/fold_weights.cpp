#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

/// Quantized and half-precision matrices, and all that is computed from them. Folding would replace
/// their small form by a large one.
NodeSet findPacked(const Graph& graph) {
  NodeSet packed;
  for (const auto& node : graph.nodes()) {
    const TensorMeta* meta = metaOf(node.get());
    bool isPacked = node->kind == Node::Kind::GetAttr && meta != nullptr && meta->rank() > 1 &&
                    meta->dtype != DType::Bool && byteSize(meta->dtype) < 4;
    node->forEachInput([&](const Node* input) { isPacked = isPacked || packed.contains(input); });
    if (isPacked || node->target.find("quantize") != std::string::npos) packed.insert(node.get());
  }
  return packed;
}

}  // namespace

Graph foldWeights(const Graph& graph) {
  static const Graph anything = parsePattern("_");
  NodeSet kept = escapingRoots(graph);
  kept.merge(findPacked(graph));
  const auto fold = [&](Matcher& matcher, const Match& match) -> Replacement {
    Node& node = match.root();
    const Tensor value =
        node.meta().device.type == "cpu" && !kept.contains(&node) ? matcher.constant(&node) : Tensor();
    // A view costs nothing, and keeps the weight under its name.
    if (!value.defined() || rootOf(node) != &node || !hasStrides(value.meta(), node.meta().strides))
      return nullptr;
    return [value, &node](const Builder& traced) { return traced.tracer.lift(value, "folded_" + node.name); };
  };
  return replaceCalls(graph, {{anything, fold}});
}

}  // namespace ingot::aten
