#include <algorithm>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "ir/graph/control_flow.h"
#include "ir/replay/expansion.h"
#include "ir/support/error.h"
#include "passes/aten/calls.h"
#include "passes/aten/lifetimes.h"
#include "passes/aten/memory.h"
#include "passes/aten/passes.h"
#include "passes/normalize/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {
namespace {

/// `add.Tensor` for `add_.Tensor`. Overloads are named inconsistently, so the parameters decide.
const Operator* pureFormOf(const Node& node) {
  const OperatorTable& table = OperatorTable::builtin();
  const Operator* op = table.find(node.target);
  if (op == nullptr || op->primitive || op->schema.parameters.empty() || !op->schema.parameters[0].written)
    return nullptr;
  std::string name = node.target.substr(0, node.target.rfind('.'));
  if (const size_t mark = name.find(".__i"); mark != std::string::npos) {
    name.erase(mark + 3, 1);
  } else {
    name.pop_back();
  }
  name += '.';
  const auto isSame = [](const Parameter& pure, const Parameter& other) {
    return !pure.written && pure.type == other.type && pure.name == other.name;
  };
  for (auto it = table.operators().lower_bound(name);
       it != table.operators().end() && it->first.starts_with(name); ++it) {
    if (std::ranges::equal(it->second.schema.parameters, op->schema.parameters, isSame)) return &it->second;
  }
  return nullptr;
}

bool writes(const Node& node) {
  const auto expansion = expand(node);
  return expansion && !expansion->written.empty();
}

/// The call that computes what an in-place call stores, if it gives a fresh result.
std::optional<Node> pureCallFor(const Node& node) {
  const Operator* pure = pureFormOf(node);
  if (pure == nullptr || node.args.empty() || !isLike(node.args.front(), const_cast<Node*>(&node)) ||
      !writes(node))
    return std::nullopt;
  Node changed{.target = pure->schema.target, .args = node.args, .keywords = node.keywords};
  const auto expansion = expand(changed);
  if (!expansion || !expansion->aliased.empty()) return std::nullopt;
  return changed;
}

/// Functionalizing would reduce an in-place call to primitives, but keeps the name of a pure one.
Graph separateWrites(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    const auto pure = pureCallFor(node);
    if (!pure) return std::nullopt;
    const Tensor self = resolve(node.args.front()).toTensor();
    const Tensor value = callNode(*pure, resolve).toTensor();
    return prim::write(self, value.dtype() == self.dtype() ? value : cast(value, self.dtype()));
  });
}

/// For each result, the input, the attribute or the first result whose memory it shares.
std::vector<std::string> aliasesOfResults(const Graph& graph) {
  const Args& values = graph.output().args;
  std::vector<std::string> names;
  std::unordered_map<const Node*, std::string> owners;
  for (size_t i = 0; i < values.size(); ++i) {
    // PyTorch returns the written tensor itself for a result that is also a write-back.
    if (graph.outputs[i].kind != OutputSpec::Kind::Result && values[i].is<Node*>())
      owners.emplace(rootOf(*values[i].toNode()), "part of " + graph.outputs[i].name);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (graph.outputs[i].kind != OutputSpec::Kind::Result || metaOf(values[i]) == nullptr) continue;
    const Node* root = rootOf(*values[i].toNode());
    std::string name = root->kind == Node::Kind::CallFunction
                           ? owners.emplace(root, "result " + graph.outputs[i].name).first->second
                           : root->target;
    for (size_t other = 0; other < values.size(); ++other) {
      if (graph.outputs[other].kind != OutputSpec::Kind::Result && values[other] == values[i])
        name = graph.outputs[other].name;
    }
    names.push_back(name);
  }
  return names;
}

/// Whether a write to an input could show through another input, which a write-back at the end would not.
bool hasWriteThatOverlapShows(const Graph& graph) {
  const Lifetimes lives(graph);
  return std::ranges::any_of(graph.nodes(), [&](const auto& node) {
    const auto expansion = expand(*node);
    return expansion && std::ranges::any_of(expansion->written, [&](const Node* written) {
             const Node* root = rootOf(*written);
             return root->kind == Node::Kind::Placeholder &&
                    lives.needsOtherInput(*root, lives.of(*node).born + 1);
           });
  });
}

}  // namespace

Graph removePrivateWrites(const Graph& graph) {
  Graph result = graph.clone();
  const Users users(result);
  for (const auto& node : result.nodes()) {
    const auto pure = pureCallFor(*node);
    if (!pure) continue;
    const Node& self = *node->args.front().toNode();
    if (givesNewMemory(self) && inPlaceFormOf(pure->target) != nullptr && users.sole(self) != nullptr &&
        *metaOf(expand(*pure)->primitives.output().args.front()) == self.meta())
      node->target = pure->target;
  }
  return result;
}

Graph removeWrites(const Graph& graph) {
  const auto isUnknown = [](const auto& node) {
    return node->kind == Node::Kind::CallFunction && !isKnownCall(*node) && !isControlFlow(*node);
  };
  if (std::ranges::none_of(graph.nodes(), [](const auto& node) { return writes(*node); }))
    return graph.clone();
  if (std::ranges::any_of(graph.nodes(), isUnknown) || hasWriteThatOverlapShows(graph))
    return removePrivateWrites(graph);
  const Graph separated = separateWrites(graph);
  try {
    Graph functional = removeDeadCode(recompose(removeDeadCode(functionalize(separated))));
    return aliasesOfResults(functional) == aliasesOfResults(graph) ? std::move(functional)
                                                                   : removePrivateWrites(graph);
  } catch (const Error&) {
    // The calls were valid when they were traced just now, so this is a write that has no functional form.
    return removePrivateWrites(graph);
  }
}

}  // namespace ingot::aten
