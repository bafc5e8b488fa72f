#include "passes/analysis/graph_copier.h"

#include <algorithm>

#include "ir/graph/stored_graph.h"
#include "ir/graph/symbols.h"

namespace ingot {

GraphCopier::GraphCopier(const Graph& source) {
  result.attributes = source.attributes;
  result.subgraphs = source.subgraphs;
  result.outputs = source.outputs;
  result.guards = source.guards;
  result.convention = source.convention;
}

Node* GraphCopier::copy(const Node& original, Node changed) {
  changed.replaceInputs([&](Node* input) { return copyOf(input); });
  return copies_[&original] = result.append(std::move(changed));
}

Graph sliceGraph(const Graph& graph, const NodeSet& calls) {
  NodeSet usedInside;
  NodeSet usedOutside;
  for (const auto& node : graph.nodes()) {
    NodeSet& used = calls.contains(node.get()) ? usedInside : usedOutside;
    node->forEachInput([&](const Node* input) { used.insert(input); });
  }
  GraphCopier copier(graph);
  for (const auto& node : graph.nodes()) {
    if (calls.contains(node.get()) || !usedInside.contains(node.get()) || node->kind == Node::Kind::GetAttr)
      continue;
    copier.copy(*node, {.kind = Node::Kind::Placeholder,
                        .name = node->name,
                        .target = node->name,
                        .annotation = node->annotation});
  }
  Args results;
  std::set<std::string> owned;
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::GetAttr && usedInside.contains(node.get())) {
      owned.insert(copier.copy(*node)->target);
    } else if (calls.contains(node.get())) {
      Node* copy = copier.copy(*node);
      const bool isValue =
          node->annotation.kind != Annotation::Kind::None && node->annotation.kind != Annotation::Kind::List;
      if (isValue && (usedOutside.contains(node.get()) || !usedInside.contains(node.get())))
        results.emplace_back(copy);
    }
  }
  Graph slice = std::move(copier.result);
  const auto isUnused = [&](const auto& entry) { return !owned.contains(entry.first); };
  std::erase_if(slice.attributes, isUnused);
  std::erase_if(slice.subgraphs, isUnused);
  slice.convention = {};
  slice.guards.clear();
  slice.outputs = positionalOutputs(results.size());
  slice.append({.kind = Node::Kind::Output, .args = std::move(results)});
  const SymbolNames symbols = symbolsOf(slice);
  std::ranges::copy_if(graph.guards, std::back_inserter(slice.guards), [&](const Guard& guard) {
    return std::ranges::includes(symbols, symbolsOf(guard.condition));
  });
  return slice;
}

}  // namespace ingot
