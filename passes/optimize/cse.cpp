#include "passes/optimize/cse.h"

#include <unordered_map>
#include <unordered_set>

#include "passes/analysis/effects.h"

namespace ingot {
namespace {

struct CallHash {
  size_t operator()(const Node* node) const {
    uint64_t hash = std::hash<std::string>()(node->target);
    for (const Arg& arg : node->args) hash = combineHash(hash, arg.hash());
    for (const Keyword& keyword : node->keywords) hash = combineHash(hash, keyword.value.hash());
    return hash;
  }
};

struct SameCall {
  bool operator()(const Node* a, const Node* b) const {
    return a->kind == b->kind && a->target == b->target && a->args == b->args && a->keywords == b->keywords &&
           a->annotation == b->annotation;
  }
};

}  // namespace

Graph mergeCommonCalls(const Graph& graph) { return mergeCommonCallsExcept(graph, {}); }

Graph mergeCommonCallsExcept(const Graph& graph, const std::set<std::string>& kept) {
  Graph result = graph.clone();
  const Effects effects(result);
  std::unordered_set<Node*, CallHash, SameCall> seen;
  std::unordered_map<const Node*, Node*> replacements;
  for (const auto& node : result.nodes()) {
    node->replaceInputs(
        [&](Node* input) { return replacements.contains(input) ? replacements[input] : input; });
    if (node->kind != Node::Kind::GetAttr && !effects.isPure(*node)) continue;
    const auto [first, isNew] = seen.insert(node.get());
    if (!isNew && !kept.contains(node->name)) replacements.emplace(node.get(), *first);
  }
  result.eraseIf([&](const Node& node) { return replacements.contains(&node); });
  return result;
}

}  // namespace ingot
