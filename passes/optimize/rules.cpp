#include "passes/optimize/rules.h"

namespace ingot {
namespace {

class Rebuilding : public Retrace {
 public:
  Rebuilding(const Graph& graph, const CallRewriter& rewriter)
      : Retrace(graph, Tracer::Level::Operators, [&](const Node& node, const Resolver& resolve) {
          return rewriter(node, {tracer(), resolve});
        }) {}
};

}  // namespace

Graph rebuild(const Graph& graph, const CallRewriter& rewriter) {
  return Rebuilding(graph, rewriter).trace();
}

std::optional<Graph> applyRules(const Graph& graph, const std::vector<Rule>& rules, int64_t elementLimit) {
  const HandlerScope scope(denseHandler());
  Matcher matcher(graph, elementLimit);
  std::unordered_map<const Node*, Replacement> replacements;
  for (const auto& node : graph.nodes()) {
    if (node->kind != Node::Kind::CallFunction || metaOf(node.get()) == nullptr) continue;
    matcher.place = node.get();
    Replacement found;
    for (auto rule = rules.begin(); !found && rule != rules.end(); ++rule) {
      matcher.takesWrittenResult = rule->givesNewMemory;
      matcher.match(rule->pattern, node.get(),
                    [&](const Match& match) { return (found = rule->propose(matcher, match)) != nullptr; });
    }
    if (found) replacements.emplace(node.get(), std::move(found));
  }
  if (replacements.empty()) return std::nullopt;
  return rebuild(graph, [&](const Node& node, const Builder& traced) -> std::optional<Arg> {
    if (!replacements.contains(&node)) return std::nullopt;
    return replacements.at(&node)(traced);
  });
}

Shape paddedTo(int64_t rank, Shape sizes) {
  sizes.insert(sizes.begin(), std::max<int64_t>(rank - std::ssize(sizes), 0), 1);
  return sizes;
}

}  // namespace ingot
