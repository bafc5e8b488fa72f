#include "passes/aten/calls.h"
#include "passes/aten/passes.h"
#include "passes/optimize/cse.h"

namespace ingot::aten {

Graph removeDuplicates(const Graph& graph) {
  std::set<std::string> kept;
  for (const Node* root : escapingRoots(graph)) {
    if (root->kind == Node::Kind::CallFunction) kept.insert(root->name);
  }
  return mergeCommonCallsExcept(graph, kept);
}

}  // namespace ingot::aten
