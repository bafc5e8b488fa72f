#include "compiler/view/selection.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "ir/support/error.h"
#include "ir/support/suggestion.h"
#include "passes/analysis/graph_copier.h"

namespace ingot {
namespace {

NodeSet inModule(const Graph& graph, const std::string& pattern) {
  NodeSet found;
  std::set<std::string> known;
  for (const auto& node : graph.nodes()) {
    for (std::string path = node->source.module; !path.empty();
         path.resize(path.find('.') == std::string::npos ? 0 : path.rfind('.'))) {
      if (path == pattern || ::fnmatch(pattern.c_str(), path.c_str(), 0) == 0) found.insert(node.get());
      known.insert(path);
    }
  }
  if (known.empty()) fail("the graph records no modules");
  if (found.empty())
    fail("no node is in the module '{}'{}", pattern, didYouMean(pattern, {known.begin(), known.end()}));
  return found;
}

NodeSet near(const Graph& graph, const std::string& name, int radius) {
  std::unordered_map<const Node*, std::vector<const Node*>> neighbours;
  std::vector<std::string> known;
  std::vector<const Node*> frontier;
  for (const auto& node : graph.nodes()) {
    known.push_back(node->name);
    if (node->name == name) frontier.push_back(node.get());
    node->forEachInput([&](const Node* input) {
      neighbours[node.get()].push_back(input);
      neighbours[input].push_back(node.get());
    });
  }
  if (frontier.empty()) fail("there is no node named '{}'{}", name, didYouMean(name, known));
  NodeSet found = {frontier.front()};
  for (int distance = 0; distance < radius && !frontier.empty(); ++distance) {
    for (const Node* node : std::exchange(frontier, {})) {
      for (const Node* next : neighbours[node]) {
        if (next->kind == Node::Kind::CallFunction && found.insert(next).second) frontier.push_back(next);
      }
    }
  }
  return found;
}

}  // namespace

Graph selectCalls(const Graph& graph, const Selection& selection) {
  std::vector<NodeSet> conditions;
  if (!selection.module.empty()) conditions.push_back(inModule(graph, selection.module));
  if (!selection.around.empty()) conditions.push_back(near(graph, selection.around, selection.radius));
  NodeSet calls;
  for (const auto& node : graph.nodes()) {
    const auto isMet = [&](const NodeSet& nodes) { return nodes.contains(node.get()); };
    if (node->kind == Node::Kind::CallFunction && std::ranges::all_of(conditions, isMet))
      calls.insert(node.get());
  }
  // A list can be neither an input nor a result, so it goes with its items.
  for (const bool towardsList : {true, false}) {
    for (const auto& item : graph.nodes()) {
      const Node* list = item->target == kGetItem && !item->args.empty() && item->args[0].is<Node*>()
                             ? item->args[0].toNode()
                             : nullptr;
      if (list == nullptr || list->kind != Node::Kind::CallFunction ||
          list->annotation.kind == Annotation::Kind::Tensor)
        continue;
      if (calls.contains(towardsList ? item.get() : list)) calls.insert(towardsList ? list : item.get());
    }
  }
  if (calls.empty()) fail("no call is selected");
  return sliceGraph(graph, calls);
}

}  // namespace ingot
