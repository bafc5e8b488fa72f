#include "passes/analysis/origins.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

// Recursion is safe because readers bound the depth of subgraphs.
namespace ingot {
namespace {

Graph withOrigins(const Graph& graph, const std::string& prefix) {
  Graph result = graph.clone();
  for (const auto& node : result.nodes()) node->source.origin = prefix + node->name;
  for (auto& [name, subgraph] : result.subgraphs)
    subgraph = std::make_shared<const Graph>(withOrigins(*subgraph, prefix + name + "/"));
  return result;
}

std::unordered_set<const Node*> findCallsOnWeights(const Graph& graph) {
  std::unordered_set<const Node*> found;
  for (const auto& node : graph.nodes()) {
    bool hasInputs = false;
    bool isFixed = true;
    node->forEachInput([&](const Node* input) {
      hasInputs = true;
      isFixed = isFixed && found.contains(input);
    });
    if (node->kind == Node::Kind::GetAttr || (hasInputs && isFixed)) found.insert(node.get());
  }
  return found;
}

class Attribution {
 public:
  explicit Attribution(const loop::Program& program) : nodes(program.kernels.size()) {
    for (size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
      for (const loop::Nest& nest : program.kernels[kernel].nests) {
        for (const std::string& origin : nest.from.origins) {
          std::vector<size_t>& kernels = kernelsOf_[origin];
          if (kernels.empty() || kernels.back() != kernel) kernels.push_back(kernel);
        }
      }
    }
  }

  void add(const Graph& graph) {
    const std::unordered_set<const Node*> onWeights = findCallsOnWeights(graph);
    std::unordered_map<const Node*, size_t> firstUse;
    for (const auto& node : graph.nodes() | std::views::reverse) {
      if (node->kind != Node::Kind::CallFunction) continue;
      std::vector<size_t>& kernels = kernelsOf_[node->source.origin];
      if (kernels.empty() && firstUse.contains(node.get()) && !onWeights.contains(node.get()))
        kernels.push_back(firstUse.at(node.get()));
      if (kernels.empty()) continue;
      node->forEachInput([&](const Node* input) {
        size_t& first = firstUse.try_emplace(input, kernels.front()).first->second;
        first = std::min(first, kernels.front());
      });
    }
    for (const auto& node : graph.nodes()) {
      if (node->kind != Node::Kind::CallFunction) continue;
      for (const size_t kernel : kernelsOf_[node->source.origin]) nodes[kernel].push_back(node.get());
    }
    for (const auto& [name, subgraph] : graph.subgraphs) add(*subgraph);
  }

  std::vector<std::vector<const Node*>> nodes;

 private:
  std::unordered_map<std::string, std::vector<size_t>> kernelsOf_;
};

}  // namespace

Graph markOrigins(const Graph& graph) { return withOrigins(graph, ""); }

std::vector<std::vector<const Node*>> nodesOfKernels(const Graph& marked, const loop::Program& program) {
  Attribution attribution(program);
  attribution.add(marked);
  return std::move(attribution.nodes);
}

}  // namespace ingot
