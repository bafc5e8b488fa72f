// Building a graph from the nodes of another, without tracing them again.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/graph/graph.h"

namespace ingot {

class GraphCopier {
 public:
  /// The result starts with everything but the nodes.
  explicit GraphCopier(const Graph& source);

  /// Appends `changed`, whose inputs are the source's nodes or the result's, to stand for `original`.
  Node* copy(const Node& original, Node changed);
  Node* copy(const Node& original) { return copy(original, original); }
  Node* copyOf(Node* node) const { return copies_.contains(node) ? copies_.at(node) : node; }

  Graph result;

 private:
  std::unordered_map<const Node*, Node*> copies_;
};

using NodeSet = std::unordered_set<const Node*>;

/// The chosen calls as a graph of their own. Other values that they use become inputs under their nodes'
/// names, except attributes. Their values are returned if no other chosen call uses them, or if one outside
/// does.
Graph sliceGraph(const Graph& graph, const NodeSet& calls);

}  // namespace ingot
