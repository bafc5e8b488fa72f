#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"
#include "passes/optimize/dce.h"

namespace ingot::aten {
namespace {

/// Whether the call reads a small form of something, which folding would replace by a large one.
bool widensWeights(const Node& node, const NodeSet& packed) {
  bool widens = false;
  node.forEachInput([&](const Node* input) { widens = widens || packed.contains(input); });
  return widens;
}

/// Quantized and half-precision matrices, and all that is computed from them.
NodeSet findPacked(const Graph& graph) {
  NodeSet packed;
  for (const auto& node : graph.nodes()) {
    const TensorMeta* meta = metaOf(node.get());
    const bool isNarrow = node->kind == Node::Kind::GetAttr && meta != nullptr && meta->rank() > 1 &&
                          meta->dtype != DType::Bool && byteSize(meta->dtype) < 4;
    if (isNarrow || node->target.find("quantize") != std::string::npos || widensWeights(*node, packed))
      packed.insert(node.get());
  }
  return packed;
}

}  // namespace

Graph foldWeights(const Graph& graph) {
  Calls calls(graph);
  const NodeSet escaping = escapingRoots(graph);
  const NodeSet packed = findPacked(graph);
  GraphCopier copier(graph);
  for (const auto& node : graph.nodes()) {
    const TensorMeta* meta = metaOf(node.get());
    const bool mayFold = node->kind == Node::Kind::CallFunction && meta != nullptr &&
                         meta->device.type == "cpu" && !escaping.contains(node.get()) &&
                         !packed.contains(node.get());
    const Tensor value = mayFold ? calls.constants().valueOf(*node) : Tensor();
    // A view costs nothing, and keeps the weight under its name.
    if (!value.defined() || rootOf(*node) != node.get() || !hasStrides(value.meta(), meta->strides)) {
      copier.copy(*node);
      continue;
    }
    std::string name = "folded_" + node->name;
    while (copier.result.attributes.contains(name)) name += '_';
    copier.result.attributes[name] = {.tensor = value};
    copier.copy(*node, {.kind = Node::Kind::GetAttr,
                        .name = node->name,
                        .target = name,
                        .annotation = Annotation::of(value.meta()),
                        .source = node->source});
  }
  return removeDeadCode(copier.result);
}

}  // namespace ingot::aten
