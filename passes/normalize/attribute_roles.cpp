#include "passes/normalize/attribute_roles.h"

#include <algorithm>
#include <set>

#include "ir/support/error.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

void checkSameState(const std::string& name, const Tensor& known, const Tensor& tensor) {
  if (known.dtype() == tensor.dtype() && known.sizes() == tensor.sizes()) return;
  fail("the state {} is {} in one entry point and {} in another", name, known.meta().str(),
       tensor.meta().str());
}

/// Functionalizing finds the writes, and needs no data.
std::set<const Storage*> writtenStorages(const Graph& graph) {
  const Graph functional = functionalize(decompose(graph));
  std::set<const Storage*> written;
  for (const OutputSpec& output : functional.outputs) {
    if (output.kind == OutputSpec::Kind::AttributeWrite)
      written.insert(functional.attributes.at(output.name).tensor.storage().get());
  }
  return written;
}

bool isInCheckpoints(const Attribute& attribute) {
  return attribute.kind != Attribute::Kind::Constant && attribute.persistent;
}

}  // namespace

void collectStates(const Graph& graph, States& states) {
  for (const OutputSpec& output : graph.outputs) {
    if (output.kind != OutputSpec::Kind::AttributeWrite) continue;
    const Tensor& tensor = graph.attributes.at(output.name).tensor;
    checkSameState(output.name, states.try_emplace(output.name, tensor).first->second, tensor);
  }
}

void markStates(Graph& graph, const States& states) {
  for (const auto& node : graph.nodes()) {
    if (node->kind != Node::Kind::GetAttr || !states.contains(node->target)) continue;
    const OutputSpec write{OutputSpec::Kind::AttributeWrite, node->target};
    Attribute& attribute = graph.attributes.at(node->target);
    checkSameState(node->target, states.at(node->target), attribute.tensor);
    if (std::ranges::count(graph.outputs, write) > 0) continue;
    if (!attribute.tensor.hasData()) attribute = {.kind = attribute.kind, .tensor = states.at(node->target)};
    graph.outputs.push_back(write);
    graph.output().args.emplace_back(node.get());
  }
}

Graph withExternalWeights(const Graph& graph) {
  Graph result = graph.clone();
  const std::set<const Storage*> written = writtenStorages(graph);
  // A checkpoint holds tied weights under any one of their names.
  std::map<const Storage*, std::vector<std::pair<std::string, TensorMeta>>> sharers;
  for (const auto* attributes : {&graph.attributes, &graph.unusedAttributes}) {
    for (const auto& [name, attribute] : *attributes)
      sharers[attribute.tensor.storage().get()].emplace_back(name, attribute.tensor.meta());
  }
  for (auto& [name, attribute] : result.attributes) {
    if (!isInCheckpoints(attribute) || written.contains(attribute.tensor.storage().get())) continue;
    for (const auto& [other, meta] : sharers.at(attribute.tensor.storage().get())) {
      if (meta == attribute.tensor.meta()) attribute.externalNames.push_back(other);
    }
    attribute.tensor = Tensor::withoutData(attribute.tensor.meta(), attribute.tensor.storage());
  }
  return result;
}

}  // namespace ingot
