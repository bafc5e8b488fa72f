#include "passes/analysis/arguments.h"
#include "passes/analysis/effects.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

/// The meta device says that there are no values, and not where they are.
bool isAccelerator(const Device& device) { return device.type != "cpu" && device.type != "meta"; }

void forget(Annotation& annotation) {
  if (isAccelerator(annotation.tensor.device)) annotation.tensor.device = {};
  for (Annotation& item : annotation.items) forget(item);
}

void forget(Arg& arg) {
  if (arg.is<Device>() && isAccelerator(arg.toDevice())) arg = Device();
}

/// Whether the call may return its operand, but does not because the result is on another device.
bool movesOperand(const Node& node) {
  const auto isTensor = [](const Node& each) { return each.annotation.kind == Annotation::Kind::Tensor; };
  return isKnownCall(node) && familyOf(node) == "to" && isTensor(node) && isTensor(input(node, "self")) &&
         node.meta().device != input(node, "self").meta().device;
}

}  // namespace

Graph forgetDevices(const Graph& graph) {
  Graph result = graph.clone();
  for (const auto& node : result.nodes()) {
    if (movesOperand(*node)) setArgument(*node, "copy", true);
  }
  for (const auto& node : result.nodes()) {
    forget(node->annotation);
    for (Arg& arg : node->args) forget(arg);
    for (auto& [name, arg] : node->keywords) forget(arg);
  }
  for (auto& [name, subgraph] : result.subgraphs)
    subgraph = std::make_shared<const Graph>(forgetDevices(*subgraph));
  return result;
}

}  // namespace ingot
