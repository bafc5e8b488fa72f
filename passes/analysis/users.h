// Who uses each node's value.
#pragma once

#include <span>
#include <unordered_map>

#include "ir/graph/graph.h"

namespace ingot {

class Users {
 public:
  explicit Users(const Graph& graph);

  /// In the graph's order, with one entry for each use.
  std::span<Node* const> of(const Node& node) const;
  /// Null unless there is exactly one use.
  Node* sole(const Node& node) const { return of(node).size() == 1 ? of(node).front() : nullptr; }

 private:
  std::unordered_map<const Node*, std::vector<Node*>> users_;
};

/// Visits the nodes in order. Where `standIn` gives an earlier node, that takes over the visited node's uses,
/// and the visited node is erased.
void redirectUses(Graph& graph, const std::function<Node*(Node&)>& standIn);

}  // namespace ingot
