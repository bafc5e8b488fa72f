#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {

std::set<std::string> resultsWithOwnMemory(const Graph& graph) {
  std::set<std::string> names;
  NodeSet seen;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Arg& value = graph.output().args[i];
    if (graph.outputs[i].kind != OutputSpec::Kind::Result || !value.is<Node*>()) continue;
    const Node* root = rootOf(*value.toNode());
    if (root->kind == Node::Kind::CallFunction && seen.insert(root).second)
      names.insert(graph.outputs[i].name);
  }
  return names;
}

Graph separateResults(const Graph& graph, const std::set<std::string>& names) {
  const std::set<std::string> separate = resultsWithOwnMemory(graph);
  GraphCopier copier(graph);
  for (const auto& node : graph.nodes()) {
    if (node->kind != Node::Kind::Output) copier.copy(*node);
  }
  Node output = graph.output();
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const OutputSpec& spec = graph.outputs[i];
    const TensorMeta* meta = metaOf(output.args[i]);
    if (spec.kind != OutputSpec::Kind::Result || meta == nullptr || !names.contains(spec.name) ||
        separate.contains(spec.name))
      continue;
    TensorMeta own = TensorMeta::contiguous(meta->dtype, meta->sizes, meta->device);
    own.strides = pointwiseStrides(own.sizes, {meta, 1});
    Node* shared = output.args[i].toNode();
    output.args[i] = copier.result.append({.target = "aten.clone.default",
                                           .args = {copier.copyOf(shared)},
                                           .annotation = Annotation::of(own),
                                           .source = shared->source});
  }
  copier.copy(graph.output(), std::move(output));
  return std::move(copier.result);
}

}  // namespace ingot::aten
