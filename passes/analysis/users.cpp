#include "passes/analysis/users.h"

namespace ingot {

Users::Users(const Graph& graph) {
  for (const auto& node : graph.nodes())
    node->forEachInput([&](const Node* input) { users_[input].push_back(node.get()); });
}

std::span<Node* const> Users::of(const Node& node) const {
  const auto found = users_.find(&node);
  return found == users_.end() ? std::span<Node* const>() : found->second;
}

void redirectUses(Graph& graph, const std::function<Node*(Node&)>& standIn) {
  std::unordered_map<const Node*, Node*> standIns;
  for (const auto& node : graph.nodes()) {
    node->replaceInputs([&](Node* input) { return standIns.contains(input) ? standIns[input] : input; });
    if (Node* other = standIn(*node)) standIns.emplace(node.get(), other);
  }
  graph.eraseIf([&](const Node& node) { return standIns.contains(&node); });
}

}  // namespace ingot
