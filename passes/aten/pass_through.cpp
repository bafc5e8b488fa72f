// Recursion is safe because readers bound the depth of annotations and subgraphs.
#include "passes/aten/pass_through.h"

#include <algorithm>

#include "ir/replay/expansion.h"
#include "ir/replay/replay.h"

namespace ingot::aten {
namespace {

/// Leaves the operator's family as it is, by which passes know what writes.
constexpr std::string_view kMark = "hidden_";

Graph withEachCall(const Graph& graph, const std::function<void(Node&)>& change) {
  Graph result = graph.clone();
  for (const auto& node : result.nodes()) {
    if (node->kind == Node::Kind::CallFunction) change(*node);
  }
  for (auto& [name, subgraph] : result.subgraphs)
    subgraph = std::make_shared<const Graph>(withEachCall(*subgraph, change));
  return result;
}

/// Ingot would hold a float in a tensor.
bool isForeign(const Annotation& value) {
  return value.kind == Annotation::Kind::Float ||
         (value.kind == Annotation::Kind::Tensor && !isComputable(value.tensor.dtype)) ||
         std::ranges::any_of(value.items, isForeign);
}

}  // namespace

Graph hideRefusedCalls(const Graph& graph, std::vector<std::string>& hidden) {
  return withEachCall(graph, [&](Node& node) {
    bool isAnnotated = node.annotation.kind != Annotation::Kind::Unknown;
    bool usesForeign = isForeign(node.annotation);
    node.forEachInput([&](const Node* input) {
      isAnnotated = isAnnotated && input->annotation.kind != Annotation::Kind::Unknown;
      usesForeign = usesForeign || isForeign(input->annotation);
    });
    if (node.target == kGetItem || !isKnownCall(node) || !isAnnotated || (!usesForeign && expand(node)))
      return;
    hidden.push_back(node.name);
    node.target.insert(0, kMark);
  });
}

Graph restoreHiddenCalls(const Graph& graph) {
  return withEachCall(graph, [](Node& node) {
    if (node.target.starts_with(kMark)) node.target.erase(0, kMark.size());
  });
}

}  // namespace ingot::aten
