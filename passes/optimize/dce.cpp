#include <unordered_set>

#include "passes/analysis/effects.h"
#include "passes/optimize/passes.h"

namespace ingot {

Graph removeDeadCode(const Graph& graph) {
  Graph result = graph.clone();
  const Effects effects(result);
  std::unordered_set<std::string> owned;
  for (const OutputSpec& output : result.outputs) {
    if (output.kind == OutputSpec::Kind::AttributeWrite) owned.insert(output.name);
  }

  std::unordered_set<const Node*> live;
  for (size_t i = result.nodes().size(); i-- > 0;) {
    const Node& node = *result.nodes()[i];
    const bool isAttribute = node.kind == Node::Kind::GetAttr;
    const bool isInterface = node.kind == Node::Kind::Placeholder || node.kind == Node::Kind::Output;
    const bool isState =
        isAttribute && result.attributes.contains(node.target) && owned.contains(node.target);
    if (isInterface || isState || effects.hasEffect(node)) live.insert(&node);
    if (live.contains(&node)) node.forEachInput([&](const Node* input) { live.insert(input); });
  }
  result.eraseIf([&](const Node& node) { return !live.contains(&node); });

  for (const auto& node : result.nodes()) {
    if (node->kind == Node::Kind::GetAttr) owned.insert(node->target);
  }
  const auto isUnused = [&](const auto& entry) { return !owned.contains(entry.first); };
  std::erase_if(result.attributes, isUnused);
  std::erase_if(result.subgraphs, isUnused);
  return result;
}

}  // namespace ingot
