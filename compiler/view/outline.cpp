// Recursion is bounded by the depth of subgraphs and by kLongestPath.
#include "compiler/view/outline.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/formats/text/annotation_syntax.h"

namespace ingot {
namespace {

constexpr size_t kMostChildren = 60;
constexpr size_t kMostOutsiders = 8;
constexpr size_t kLongestPath = 500;
/// The page cuts labels at the same length.
constexpr size_t kLongestLabel = 44;

/// The module one level below the first `prefixLength` characters of the node's, or empty.
std::string_view childModule(const Node& node, size_t prefixLength) {
  const std::string_view module = node.source.module;
  return module.size() <= prefixLength || prefixLength > kLongestPath
             ? ""
             : module.substr(0, module.find('.', prefixLength + 1));
}

Point sizeOf(const Outline::Item& item) {
  constexpr double kCharacterWidth = 7.3;
  const size_t length = std::min(std::max(item.title.size(), item.subtitle.size()), kLongestLabel);
  // Few distinct widths let repeated layers share one layout.
  return {24 + kCharacterWidth * static_cast<double>(length + 3 - (length + 3) % 4), 40};
}

}  // namespace

Outline::Outline(const Graph& graph, const std::string& title) {
  items.push_back({.title = title});
  addGraph(graph, 0);
}

void Outline::addGraph(const Graph& graph, size_t group) {
  std::vector<const Node*> drawn;
  for (const auto& node : graph.nodes()) {
    itemOf[node.get()] = items.size();
    Annotation brief = node->annotation;
    brief.stridesKnown = false;
    items.push_back(
        {.node = node.get(), .title = node->name, .subtitle = printAnnotation(brief), .parent = group});
    if (node->kind != Node::Kind::GetAttr) drawn.push_back(node.get());
  }
  std::vector<size_t> children = fold(drawn, 0);
  for (const auto& [name, subgraph] : graph.subgraphs) {
    children.push_back(items.size());
    items.push_back({.title = name, .subtitle = "subgraph"});
    addGraph(*subgraph, children.back());
  }
  adopt(group, std::move(children));
}

std::vector<size_t> Outline::fold(std::span<const Node* const> nodes, size_t prefixLength) {
  std::vector<size_t> children;
  for (size_t start = 0, end = 0; start < nodes.size(); start = end) {
    const std::string_view module = childModule(*nodes[start], prefixLength);
    for (end = start + 1;
         !module.empty() && end < nodes.size() && childModule(*nodes[end], prefixLength) == module;)
      ++end;
    const std::vector<size_t> inner = module.empty() ? std::vector{itemOf.at(nodes[start])}
                                                     : fold(nodes.subspan(start, end - start), module.size());
    children.push_back(inner.size() == 1 ? inner[0] : addGroup(std::string(module), inner));
  }
  return children;
}

size_t Outline::addGroup(std::string title, const std::vector<size_t>& children) {
  const size_t group = items.size();
  items.push_back({.title = std::move(title), .subtitle = items[children.back()].subtitle});
  adopt(group, children);
  return group;
}

void Outline::adopt(size_t group, std::vector<size_t> children) {
  while (children.size() > kMostChildren) {
    std::vector<size_t> ranges;
    for (size_t start = 0; start < children.size(); start += kMostChildren / 2) {
      const std::span<const size_t> range =
          std::span(children).subspan(start, std::min(kMostChildren / 2, children.size() - start));
      const std::string first = items[range.front()].title;
      const std::string last = items[range.back()].title;
      ranges.push_back(addGroup(
          fmt::format("{} to {}", first.substr(0, first.find(" to ")), last.substr(last.rfind(' ') + 1)),
          {range.begin(), range.end()}));
    }
    children = std::move(ranges);
  }
  for (const size_t child : children) items[child].parent = group;
  items[group].childCount = children.size();
  items[group].shown = std::move(children);
}

std::vector<Drawing> Outline::drawings() {
  const auto chainOf = [&](size_t item) {
    std::vector<size_t> chain = {item};
    while (chain.back() != 0) chain.push_back(items[chain.back()].parent);
    std::ranges::reverse(chain);
    return chain;
  };
  std::vector<std::set<std::pair<size_t, size_t>>> arrows(items.size());
  for (size_t user = 0; user < items.size(); ++user) {
    if (items[user].node == nullptr) continue;
    const std::vector<size_t> to = chainOf(user);
    items[user].node->forEachInput([&](const Node* input) {
      if (input->kind == Node::Kind::GetAttr || input == items[user].node) return;
      const std::vector<size_t> from = chainOf(itemOf.at(input));
      const auto fork = static_cast<size_t>(std::ranges::mismatch(from, to).in1 - from.begin());
      for (size_t depth = fork; depth < to.size(); ++depth) {
        Item& group = items[to[depth - 1]];
        const size_t source = depth == fork ? from[fork] : from.back();
        const auto position = [&](size_t item) {
          return static_cast<size_t>(std::ranges::find(group.shown, item) - group.shown.begin());
        };
        if (position(source) == group.shown.size()) {
          if (group.shown.size() >= group.childCount + kMostOutsiders) continue;
          group.shown.push_back(source);
        }
        arrows[to[depth - 1]].emplace(position(source), position(to[depth]));
      }
    });
  }
  std::vector<Drawing> result(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    for (const size_t item : items[i].shown) result[i].boxes.push_back({.size = sizeOf(items[item])});
    for (const auto& [from, to] : arrows[i]) result[i].arrows.push_back({from, to});
  }
  return result;
}

}  // namespace ingot
