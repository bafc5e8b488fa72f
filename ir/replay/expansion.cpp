#include "ir/replay/expansion.h"

#include <unordered_map>
#include <unordered_set>

#include "ir/graph/stored_graph.h"
#include "ir/replay/replay.h"
#include "ir/replay/tracer.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

Node placeholderFor(const Node& input) {
  Node placeholder{.kind = Node::Kind::Placeholder, .target = input.name, .annotation = input.annotation};
  placeholder.annotation.tensor.subclass.clear();
  return placeholder;
}

Expansion trace(const Node& call) {
  Expansion expansion;
  Tracer tracer(Tracer::Level::Primitives);
  const HandlerScope scope(tracer);
  std::unordered_map<const Node*, Arg> values;
  call.forEachInput([&](const Node* input) {
    if (values.contains(input)) return;
    const Arg value = tracer.record(placeholderFor(*input));
    if (value.is<Node*>()) fail("nothing is known of {}", input->name);
    values.emplace(input, value);
    expansion.inputs.push_back(input);
  });
  const Arg result = callNode(call, [&](const Arg& arg) {
    return arg.mapLeaves([&](const Arg& leaf) { return leaf.is<Node*>() ? values.at(leaf.toNode()) : leaf; });
  });

  Args results;
  std::unordered_set<const Storage*> resultStorages;
  forEachTensor(result, [&](const Tensor& tensor) {
    results.emplace_back(tensor);
    resultStorages.insert(tensor.storage().get());
  });
  for (const Node* input : expansion.inputs) {
    bool isAliased = false;
    bool isWritten = false;
    forEachTensor(values.at(input), [&](const Tensor& tensor) {
      isAliased = isAliased || resultStorages.contains(tensor.storage().get());
      isWritten = isWritten || (tensor.storage() && tensor.storage()->version > 0);
    });
    if (isAliased) expansion.aliased.push_back(input);
    if (isWritten) expansion.written.push_back(input);
  }
  tracer.graph().outputs = positionalOutputs(results.size());
  expansion.primitives = tracer.finish(results);
  return expansion;
}

}  // namespace

std::optional<Expansion> expand(const Node& call) {
  if (call.kind != Node::Kind::CallFunction || !isKnownCall(call)) return std::nullopt;
  try {
    return trace(call);
  } catch (const Error&) {
    // Refusing the call is up to whatever has to run it.
    return std::nullopt;
  }
}

}  // namespace ingot
