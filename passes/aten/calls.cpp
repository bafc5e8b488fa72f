#include "passes/aten/calls.h"

#include <algorithm>
#include <cmath>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/expansion.h"
#include "passes/aten/passes.h"
#include "passes/optimize/dce.h"

namespace ingot::aten {
namespace {

constexpr int64_t kElementLimit = 1 << 20;

}  // namespace

Calls::Calls(const Graph& graph) : effects_(graph), constants_(graph, effects_, kElementLimit) {
  for (const auto& node : graph.nodes())
    node->forEachInput([&](const Node* input) { users_[input].push_back(node.get()); });
}

Args Calls::argumentsOf(const Arg& call, Targets targets) const {
  constexpr std::string_view kPrefix = "aten.";
  if (!call.is<Node*>()) return {};
  const Node& node = *call.toNode();
  if (!effects_.isPure(node) || !node.annotation.tensor.subclass.empty() ||
      !node.target.starts_with(kPrefix) ||
      std::ranges::count(targets, std::string_view(node.target).substr(kPrefix.size())) == 0) {
    return {};
  }
  return OperatorTable::builtin().find(node.target)->schema.bind(node.args, node.keywords);
}

Args Calls::unscaled(Args args) {
  if (args.empty() || (args[2] != Arg(1) && args[2] != Arg(1.0))) return {};
  args.pop_back();
  return args;
}

std::optional<double> Calls::number(const Arg& arg) {
  std::optional<Scalar> value;
  if (arg.is<double>() || arg.is<Sym>()) value = arg.toScalar();
  if (const TensorMeta* meta = metaOf(arg); meta != nullptr && meta->rank() == 0) {
    if (const Tensor tensor = constants_.valueOf(*arg.toNode()); tensor.defined())
      value = commonElement(tensor);
  }
  if (!value || value->isSymbolic() || !std::isfinite(value->toDouble())) return std::nullopt;
  return value->toDouble();
}

const TensorMeta* metaOf(const Arg& arg) {
  if (!arg.is<Node*>()) return nullptr;
  const Annotation& annotation = arg.toNode()->annotation;
  return annotation.kind == Annotation::Kind::Tensor && annotation.tensor.subclass.empty()
             ? &annotation.tensor
             : nullptr;
}

bool isLike(const Arg& a, const Arg& b) {
  const TensorMeta* first = metaOf(a);
  const TensorMeta* second = metaOf(b);
  return first != nullptr && second != nullptr && first->dtype == second->dtype &&
         first->sizes == second->sizes;
}

bool isWideFloat(const Arg& arg) {
  const TensorMeta* meta = metaOf(arg);
  return meta != nullptr && isFloat(meta->dtype) && !isHalf(meta->dtype);
}

const Node* rootOf(const Node& node) {
  const Node* root = &node;
  while (true) {
    const Node* call = root;
    while (call->target == kGetItem && !call->args.empty() && call->args[0].is<Node*>())
      call = call->args[0].toNode();
    const std::optional<Expansion> expansion = expand(*call);
    if (!expansion || expansion->aliased.empty()) return root;
    // A call that returns several of its arguments, such as broadcast_tensors, keeps their order.
    const size_t count = expansion->aliased.size();
    const bool isEach = call != root && count == call->annotation.items.size();
    root = expansion->aliased[isEach ? (root->args[1].toInt() + count) % count : 0];
  }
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

Graph replaceCalls(const Graph& graph, const Replacements& replacements) {
  if (replacements.empty()) return graph.clone();
  return removeDeadCode(
      recompose(rewrite(graph, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
        const auto found = replacements.find(&node);
        if (found == replacements.end()) return std::nullopt;
        return inLayoutOf(found->second(resolve), node.meta());
      })));
}

}  // namespace ingot::aten
