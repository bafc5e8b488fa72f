#include "compiler/pt2/read/pt2_assignments.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace ingot::pt2 {
namespace {

/// By the attribute's path, the last call on a line that assigns it.
using Assignments = std::map<std::string, const Node*>;

/// "h" and "c" for `self.h, self.c = ...`.
std::vector<std::string> assignedNames(std::string_view code) {
  constexpr std::string_view kSelf = "self.";
  const size_t sign = code.find_first_of("=(");
  if (sign == std::string_view::npos || code[sign] != '=' || code.substr(sign).starts_with("==")) return {};
  const std::string_view targets = code.substr(0, sign);
  if (targets.find_first_of("[<>!+-*/%&|^@:") != std::string_view::npos) return {};
  std::vector<std::string> names;
  for (size_t start = targets.find(kSelf); start != std::string_view::npos;
       start = targets.find(kSelf, start)) {
    start += kSelf.size();
    names.emplace_back(targets.substr(start, targets.find_first_of(" ,", start) - start));
  }
  return names;
}

/// The path of the line's `self`, as a prefix. A call in `self.cell(x)` counts as the cell's.
std::string ownerOf(const SourceInfo& source) {
  if (source.module.empty()) return "";
  for (size_t start = 0; start < source.module.size();) {
    const size_t end = std::min(source.module.find('.', start), source.module.size());
    if (source.code.find(fmt::format("self.{}(", source.module.substr(start))) != std::string::npos)
      return source.module.substr(0, start);
    start = end + 1;
  }
  return source.module + ".";
}

// NOLINTNEXTLINE(misc-no-recursion): the reader limits the depth of subgraphs.
void collect(const Graph& graph, Assignments& assignments) {
  for (const auto& [name, subgraph] : graph.subgraphs) collect(*subgraph, assignments);
  for (const auto& node : graph.nodes()) {
    if (!node->target.starts_with("aten.") || node->annotation.kind == Annotation::Kind::None) continue;
    for (const std::string& name : assignedNames(node->source.code))
      assignments[ownerOf(node->source) + name] = node.get();
  }
}

bool worksInPlace(const Node& call) { return call.target.find("_.") != std::string::npos; }

/// As `self.table = self.table.to(x.dtype)` does, which no later call can tell from the first.
bool onlyConverts(const Node& call) {
  constexpr auto kConversions =
      std::to_array<std::string_view>({"aten.to.", "aten._to_copy.", "aten.type_as.", "aten.contiguous."});
  return std::ranges::any_of(kConversions,
                             [&](std::string_view name) { return call.target.starts_with(name); }) &&
         !call.args.empty() && call.args[0].is<Node*>() &&
         call.args[0].toNode()->kind != Node::Kind::CallFunction;
}

bool isWritten(const Graph& graph, const std::string& buffer) {
  const auto writes = [&](const auto& node) {
    return worksInPlace(*node) && !node->args.empty() && node->args[0].template is<Node*>() &&
           node->args[0].toNode()->target == buffer;
  };
  return std::ranges::count(graph.outputs, OutputSpec{OutputSpec::Kind::AttributeWrite, buffer}) > 0 ||
         std::ranges::any_of(graph.nodes(), writes);
}

}  // namespace

std::vector<Guard> guardsForDroppedAssignments(const Graph& graph) {
  Assignments assignments;
  collect(graph, assignments);
  std::vector<Guard> guards;
  for (const auto& [name, call] : assignments) {
    const auto found = graph.attributes.find(name);
    if (found == graph.attributes.end() || found->second.kind != Attribute::Kind::Buffer ||
        worksInPlace(*call) || onlyConverts(*call) || isWritten(graph, name))
      continue;
    guards.push_back(
        {.condition = 0,
         .message = fmt::format("{} assigns the buffer {}, but torch.export dropped that; give the module "
                                "itself to ingot.compile, or write to the buffer with copy_",
                                call->source.str(), name)});
  }
  return guards;
}

}  // namespace ingot::pt2
