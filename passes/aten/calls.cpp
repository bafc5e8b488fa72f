#include "passes/aten/calls.h"

#include <fmt/format.h>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/expansion.h"
#include "passes/aten/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {

Tensor op(std::string_view name, Args args, const Keywords& keywords) {
  const std::string_view overload = name.find('.') == std::string_view::npos ? ".default" : "";
  return call(fmt::format("aten.{}{}", name, overload), std::move(args), keywords).toTensor();
}

Tensor reshaped(const Tensor& x, const Shape& sizes) { return x.sizes() == sizes ? x : reshape(x, sizes); }

/// The argument whose memory the node's value lies in, or null.
static const Node* viewedBy(const Node& node) {
  const Node* call = &node;
  while (call->target == kGetItem && !call->args.empty() && call->args.front().is<Node*>())
    call = call->args.front().toNode();
  const std::optional<Expansion> expansion = expand(*call);
  if (!expansion || expansion->aliased.empty()) return nullptr;
  // A call that returns several of its arguments, such as broadcast_tensors, keeps their order.
  const size_t count = expansion->aliased.size();
  const bool isEach = call != &node && count == call->annotation.items.size();
  return expansion->aliased[isEach ? (node.args.back().toInt() + count) % count : 0];
}

const Node* rootOf(const Node& node) {
  const Node* root = &node;
  while (const Node* viewed = viewedBy(*root)) root = viewed;
  return root;
}

Roots rootsOf(const Graph& graph) {
  Roots roots;
  for (const auto& node : graph.nodes()) {
    const Node* viewed = viewedBy(*node);
    roots.emplace(node.get(), viewed != nullptr ? roots.at(viewed) : node.get());
  }
  return roots;
}

bool commutes(const Node& call) {
  return call.target == "aten.mul.Tensor" ||
         (call.target == "aten.add.Tensor" && argument(call, "alpha") == Arg(1));
}

const Graph& projectionPattern() {
  static const Graph pattern = parsePattern(
      "aten.linear.default(x, weight, bias) | aten.addmm.default(bias, x, columns) | x @ columns");
  return pattern;
}

NodeSet escapingRoots(const Graph& graph) {
  NodeSet roots;
  graph.output().forEachInput([&](const Node* value) {
    const Node* root = rootOf(*value);
    roots.insert(root);
    if (root->target == kGetItem && root->args[0].is<Node*>()) roots.insert(root->args[0].toNode());
  });
  return roots;
}

Tensor inLayoutOf(const Tensor& value, const TensorMeta& wanted) {
  if (hasStrides(value.meta(), wanted.strides) || mayOverlapItself(wanted)) return value;
  if (wanted.isContiguous()) return contiguous(value);
  const Dims order = strideOrder(wanted);
  Dims inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return permute(contiguous(permute(value, order)), inverse);
}

Graph replaceCalls(const Graph& graph, std::vector<Rule> rules) {
  for (Rule& rule : rules) {
    rule.propose = [propose = rule.propose](Matcher& matcher, const Match& match) -> Replacement {
      const Replacement build = propose(matcher, match);
      if (!build) return nullptr;
      return [build, &root = match.root()](const Builder& traced) {
        return inLayoutOf(build(traced), root.meta());
      };
    };
  }
  const auto result = applyRules(graph, rules);
  return removeDeadCode(result ? recompose(*result) : graph.clone());
}

}  // namespace ingot::aten
