#include "compiler/view/graph_diff.h"

#include <fmt/format.h>

#include <unordered_map>

#include "ir/formats/text/annotation_syntax.h"
#include "ir/formats/text/call_syntax.h"

namespace ingot {

std::string statementOf(const Node& node) {
  if (node.kind == Node::Kind::Output) return "return " + printArg(node.args);
  const std::string annotation = printAnnotation(node.annotation);
  const std::string name = annotation.empty() ? node.name : fmt::format("{}: \"{}\"", node.name, annotation);
  return node.kind == Node::Kind::Placeholder ? name : fmt::format("{} = {}", name, printValue(node));
}

std::string diffGraphs(const Graph& before, const Graph& after) {
  std::unordered_map<std::string, size_t> positions;
  for (const auto& node : before.nodes()) positions.emplace(node->name, positions.size());
  std::vector<bool> stays(positions.size());
  const auto positionOf = [&](const Node& node) {
    const auto found = positions.find(node.name);
    return found != positions.end() ? std::optional(found->second) : std::nullopt;
  };
  for (const auto& node : after.nodes()) {
    if (const auto position = positionOf(*node))
      stays[*position] = statementOf(*before.nodes()[*position]) == statementOf(*node);
  }
  std::string text;
  size_t next = 0;
  for (const auto& node : after.nodes()) {
    const auto position = node->kind == Node::Kind::Output ? stays.size() - 1 : positionOf(*node);
    for (; position && next <= *position; ++next) {
      if (!stays[next]) text += fmt::format("- {}\n", statementOf(*before.nodes()[next]));
    }
    if (!position || !stays[*position]) text += fmt::format("+ {}\n", statementOf(*node));
  }
  return text;
}

}  // namespace ingot
