#include <algorithm>
#include <unordered_set>

#include "ir/dispatch/dispatcher.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/replay/replay.h"
#include "passes/analysis/arguments.h"
#include "passes/analysis/constants.h"
#include "passes/optimize/passes.h"

namespace ingot {
namespace {

constexpr int64_t kElementLimit = 1 << 18;

bool isIndexArithmetic(const Node& map) {
  const ScalarOp op = toScalarOp(argument(map, "function"));
  return map.meta().dtype == DType::I64 &&
         (op == ScalarOp::Add || op == ScalarOp::Sub || op == ScalarOp::Mul);
}

/// A half weight stays so, because kernels widen it as they read it.
bool onlyWidens(const Node& node, const Effects& effects) {
  if (!effects.ignoresLayout() || effects.purePrimitive(node) != Primitive::Map ||
      node.meta().dtype != DType::F32 || node.meta().numel() == 1)
    return false;
  const Arg& first = argument(node, "operands").toList().front();
  return toScalarOp(argument(node, "function")) == ScalarOp::Cast && first.is<Node*>() &&
         isHalf(first.toNode()->meta().dtype);
}

/// The nodes whose elements are a constant or a polynomial of their indices.
std::unordered_set<const Node*> findGenerated(const Graph& graph, const Effects& effects) {
  std::unordered_set<const Node*> generated;
  for (const auto& node : graph.nodes()) {
    const auto primitive = effects.purePrimitive(*node);
    if (!primitive) continue;
    bool isGenerated = primitive == Primitive::Full || primitive == Primitive::Iota ||
                       primitive == Primitive::Copy || isView(*primitive) ||
                       (primitive == Primitive::Map && isIndexArithmetic(*node));
    node->forEachInput([&](const Node* input) { isGenerated = isGenerated && generated.contains(input); });
    if (isGenerated) generated.insert(node.get());
  }
  return generated;
}

/// Takes views of a half attribute before widening it. Otherwise they would be folded into f32.
Graph widenAfterViews(Graph graph) {
  const Effects effects(graph);
  const auto widened = [&](const Node& node) -> Node* {
    if (!onlyWidens(node, effects)) return nullptr;
    Node* half = argument(node, "operands").toList().front().toNode();
    return half->kind == Node::Kind::GetAttr ? half : nullptr;
  };
  if (std::ranges::none_of(graph.nodes(), [&](const auto& node) { return widened(*node) != nullptr; }))
    return graph;
  std::unordered_map<const Node*, Tensor> halves;
  return removeDeadCode(rewrite(graph, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    if (Node* half = widened(node)) halves.emplace(&node, resolve(half).toTensor());
    const auto primitive = effects.purePrimitive(node);
    if (!primitive || !isView(*primitive) || !halves.contains(&input(node, "self"))) return std::nullopt;
    Node view = {.target = node.target, .args = resolve(node.args).toList()};
    setArgument(view, "self", halves.at(&input(node, "self")));
    return prim::map(ScalarOp::Cast, {halves[&node] = call(view.target, view.args).toTensor()}, DType::F32);
  }));
}

}  // namespace

Graph foldConstants(const Graph& graph) {
  const Graph checked = widenAfterViews(rewrite(graph, nullptr));
  const Effects effects(checked);
  const auto generated = findGenerated(checked, effects);
  Constants constants(checked, effects, kElementLimit);
  return removeDeadCode(rewrite(checked, [&](const Node& node, const Resolver&) -> std::optional<Arg> {
    const Tensor value =
        generated.contains(&node) || onlyWidens(node, effects) ? Tensor() : constants.valueOf(node);
    if (!value.defined()) return std::nullopt;
    // Looking at each element of overlapping windows could take far longer than their memory suggests.
    if (withoutBroadcasting(value).numel().value() > std::max(storedElements(value), kElementLimit))
      return std::nullopt;
    const bool mayFill = effects.ignoresLayout() || (value.meta().isContiguous() && value.meta().offset == 0);
    const auto element = mayFill ? commonElement(value) : std::nullopt;
    return element ? prim::full(value.sizes(), *element, value.dtype(), value.device()) : value;
  }));
}

}  // namespace ingot
