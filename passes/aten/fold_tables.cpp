// Masks and position tables that a model makes on every call, in ways that hide that they are constant.
#include <algorithm>

#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/memory.h"
#include "passes/aten/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {
namespace {

constexpr int64_t kMostElements = 1 << 22;

/// `x.new_ones(...)` and `zeros_like(x)` read nothing of `x`.
Graph withPlainFills(const Graph& graph) {
  static const std::map<std::string_view, Arg> fills = {
      {"new_zeros", 0}, {"zeros_like", 0}, {"new_ones", 1}, {"ones_like", 1}};
  return rewrite(graph, [](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    const std::string_view family = familyOf(node);
    const bool isFull = family == "new_full" || family == "full_like";
    if ((!isFull && !fills.contains(family)) || isWriting(node) ||
        node.annotation.kind != Annotation::Kind::Tensor || !node.meta().isContiguous() ||
        !node.meta().numel().isConstant() || node.meta().device.type != "cpu" ||
        (family.ends_with("_like") && node.meta().rank() > 2))
      return std::nullopt;
    const Arg value = isFull ? resolve(argument(node, "fill_value")) : fills.at(family);
    if (value.is<Tensor>() || node.meta().numel() == 0) return std::nullopt;
    return op("full", {node.meta().sizes, value},
              {{"dtype", node.meta().dtype}, {"device", node.meta().device}});
  });
}

/// `members` are a new tensor, its views and the writes to them, in order. Gives its final value if that is
/// constant and nothing reads it before.
Tensor finalValue(Matcher& matcher, const std::vector<Node*>& members,
                  const std::unordered_map<const Node*, size_t>& times) {
  const Node& root = *members.front();
  const auto last = std::ranges::find_if(members.rbegin(), members.rend(),
                                         [&](const Node* node) { return matcher.effects.hasEffect(*node); });
  if (last == members.rend() || !givesNewMemory(root) || matcher.effects.hasEffect(root) ||
      metaOf(members.front()) == nullptr || root.meta().device.type != "cpu" ||
      !provenLessEqual(root.meta().numel(), kMostElements))
    return {};
  const NodeSet own(members.begin(), members.end());
  for (const Node* member : members) {
    const auto seesWrites = [&](const Node* user) {
      return !own.contains(user) && (times.at(user) < times.at(*last) || matcher.effects.hasEffect(*user));
    };
    if (std::ranges::any_of(matcher.users.of(*member), seesWrites) ||
        (matcher.effects.hasEffect(*member) && !isPlainWrite(*member)))
      return {};
  }
  std::unordered_map<const Node*, Arg> values;
  for (auto member = members.begin(); member != last.base(); ++member) {
    bool isConstant = true;
    const Resolver resolve = [&](const Arg& arg) {
      return arg.mapLeaves([&](const Arg& leaf) -> Arg {
        if (!leaf.is<Node*>()) isConstant = isConstant && (!leaf.is<Sym>() || leaf.toSym().isConstant());
        if (!leaf.is<Node*>() || values.contains(leaf.toNode()))
          return leaf.is<Node*>() ? values[leaf.toNode()] : leaf;
        const Tensor value = matcher.constant(leaf);
        isConstant = isConstant && value.defined();
        return value;
      });
    };
    resolve((*member)->args);
    for (const Keyword& keyword : (*member)->keywords) resolve(keyword.value);
    if (!isConstant) return {};
    values[*member] = callNode(**member, resolve);
  }
  const Tensor value = values.at(&root).toTensor();
  return hasStrides(value.meta(), root.meta().strides) ? value : Tensor();
}

}  // namespace

Graph foldTables(const Graph& given) {
  const Graph graph = withPlainFills(given);
  const HandlerScope scope(denseHandler());
  Matcher matcher(graph);
  const Roots roots = rootsOf(graph);
  std::unordered_map<const Node*, std::vector<Node*>> members;
  std::unordered_map<const Node*, size_t> times;
  for (const auto& node : graph.nodes()) {
    members[roots.at(node.get())].push_back(node.get());
    times.emplace(node.get(), times.size());
  }
  graph.output().forEachInput([&](const Node* value) { members.erase(roots.at(value)); });
  std::unordered_map<const Node*, Tensor> tables;
  for (const auto& root : graph.nodes()) {
    const auto nodes = members.find(root.get());
    if (nodes == members.end()) continue;
    if (const Tensor value = finalValue(matcher, nodes->second, times); value.defined())
      tables[root.get()] = value;
  }
  return removeDeadCode(rebuild(graph, [&](const Node& node, const Builder& traced) -> std::optional<Arg> {
    if (tables.contains(&node)) return traced.tracer.lift(tables.at(&node), "folded_" + node.name);
    if (!tables.contains(roots.at(&node)) || !matcher.effects.hasEffect(node)) return std::nullopt;
    return traced(argument(node, "self"));
  }));
}

}  // namespace ingot::aten
