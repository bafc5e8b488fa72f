#include "ir/graph/control_flow.h"

#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr std::string_view kCond = "higher_order.cond";

const Graph* subgraphOf(const Graph& owner, const Arg& arg, size_t inputs) {
  const auto found = arg.is<Node*>() ? owner.subgraphs.find(arg.toNode()->target) : owner.subgraphs.end();
  if (found == owner.subgraphs.end()) fail("expected a subgraph");
  if (const size_t count = found->second->placeholders().size(); count != inputs)
    fail("the subgraph {} takes {} inputs, but gets {}", found->first, count, inputs);
  return found->second.get();
}

}  // namespace

bool isControlFlow(const Node& node) {
  return node.kind == Node::Kind::CallFunction && (node.target == kCond || node.target == kWhileLoop);
}

ControlCall controlCallOf(const Graph& owner, const Node& node) {
  if (node.args.size() != 4) fail("expected 4 arguments, but got {}", node.args.size());
  ControlCall call{.operands = node.args[3].toList()};
  const bool isLoop = node.target == kWhileLoop;
  if (isLoop) {
    call.kind = ControlCall::Kind::WhileLoop;
    call.carried = node.args[2].toList();
  } else {
    call.predicate = node.args[0];
  }
  const size_t inputs = call.carried.size() + call.operands.size();
  call.first = subgraphOf(owner, node.args[isLoop ? 0 : 1], inputs);
  call.second = subgraphOf(owner, node.args[isLoop ? 1 : 2], inputs);
  if (call.first->outputs.size() != (isLoop ? 1 : call.second->outputs.size()) ||
      (isLoop && call.second->outputs.size() != call.carried.size())) {
    fail("the subgraphs give {} and {} results, which do not fit the call", call.first->outputs.size(),
         call.second->outputs.size());
  }
  return call;
}

}  // namespace ingot
