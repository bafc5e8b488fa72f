#include "ir/primitives/primitives.h"
#include "ir/support/error.h"
#include "passes/normalize/passes.h"

namespace ingot {

Graph makeOutputsTensors(const Graph& graph) {
  Graph result = graph.clone();
  Node output = result.output();
  if (output.args.size() != graph.outputs.size()) {
    fail("the graph returns {} values, but describes {}", output.args.size(), graph.outputs.size());
  }
  const Args values = std::exchange(output.args, {});
  result.eraseIf([](const Node& node) { return node.kind == Node::Kind::Output; });
  result.outputs.clear();
  for (size_t i = 0; i < values.size(); ++i) {
    Arg value = values[i];
    if (value.isNone()) continue;
    if (value.is<Sym>() || value.is<bool>() || value.is<double>()) {
      const DType dtype = value.toScalar().dtype();
      value = result.append({.target = std::string(targetOf(Primitive::Full)),
                             .args = {Shape(), value, dtype, Device()},
                             .annotation = Annotation::of(TensorMeta::contiguous(dtype, {}))});
    }
    if (!value.is<Node*>()) fail("the output {} is neither a tensor nor a number", graph.outputs[i].name);
    output.args.push_back(value);
    result.outputs.push_back(graph.outputs[i]);
  }
  result.append(std::move(output));
  return result;
}

}  // namespace ingot
