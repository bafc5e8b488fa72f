#include <unordered_set>

#include "passes/analysis/effects.h"
#include "passes/analysis/users.h"
#include "passes/optimize/passes.h"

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

Graph mergeCommonCallsExcept(const Graph& graph, const NodeSet& kept) {
  Graph result = graph.clone();
  const Effects effects(result);
  std::unordered_set<Node*, CallHash, SameCall> seen;
  auto original = graph.nodes().begin();
  redirectUses(result, [&](Node& node) -> Node* {
    const bool isKept = kept.contains((original++)->get()) && node.kind == Node::Kind::CallFunction;
    const auto holdsHere = [&](const Node& call) {
      return call.kind == Node::Kind::GetAttr || effects.isSettled(call, &node);
    };
    if (!holdsHere(node)) return nullptr;
    if (const auto first = seen.find(&node); first != seen.end()) {
      if (holdsHere(**first)) return isKept ? nullptr : *first;
      seen.erase(first);
    }
    seen.insert(&node);
    return nullptr;
  });
  return result;
}

}  // namespace ingot
