#include "ir/replay/verifier.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/operator.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/replay.h"
#include "ir/support/error_context.h"

// Recursion is safe because readers bound the depth of annotations and subgraphs.
namespace ingot {
namespace {

using Kind = Annotation::Kind;

void verifyAttributeUse(const Graph& graph, const Node& node) {
  const auto found = graph.attributes.find(node.target);
  const bool isSubgraph = graph.subgraphs.contains(node.target);
  if (found == graph.attributes.end()) {
    if (!isSubgraph)
      fail("there is no such subgraph, and nothing gives the dtype and sizes of such an attribute");
    return;
  }
  if (isSubgraph) fail("an attribute and a subgraph both have this name");
  const Tensor& tensor = found->second.tensor;
  if (node.annotation.kind == Kind::Unknown ||
      (node.meta().dtype == tensor.dtype() && node.meta().sizes == tensor.sizes()))
    return;
  fail("it is annotated as {}, but the attribute is {}", node.meta().str(), tensor.meta().str());
}

void verifyCall(const Graph& graph, const Node& node) {
  if (const Operator* op = OperatorTable::builtin().find(node.target))
    op->schema.bind(node.args, node.keywords);
  if (node.target == kGetItem && node.args.size() != 2) fail("expected a list and an index");
  std::set<std::string_view> keywords;
  for (const Keyword& keyword : node.keywords) {
    if (!keywords.insert(keyword.name).second) fail("the argument {} is given twice", keyword.name);
  }
  node.forEachInput([&](const Node* input) {
    const bool isSubgraph = input->kind == Node::Kind::GetAttr && graph.subgraphs.contains(input->target);
    if (isSubgraph && isKnownCall(node)) fail("the subgraph {} is used as a value", input->target);
  });
}

void verifyNode(const Graph& graph, const Node& node, const std::unordered_set<const Node*>& defined) {
  node.forEachInput([&](const Node* input) {
    // The input may have been erased, so it is not safe to name.
    if (!defined.contains(input)) fail("it uses a value that is not defined before it");
  });
  const bool takesArguments = node.kind == Node::Kind::CallFunction || node.kind == Node::Kind::Output;
  if (!takesArguments && (!node.args.empty() || !node.keywords.empty())) fail("only calls take arguments");
  if (node.kind == Node::Kind::GetAttr) verifyAttributeUse(graph, node);
  if (node.kind == Node::Kind::CallFunction) verifyCall(graph, node);
}

void verifyInterface(const Graph& graph) {
  std::set<std::string_view> inputs;
  for (const Node* input : graph.placeholders()) {
    if (!inputs.insert(input->target).second) fail("two inputs are named {}", input->target);
  }
  if (graph.output().args.size() != graph.outputs.size()) {
    fail("the graph returns {} values, but names {}", graph.output().args.size(), graph.outputs.size());
  }
  std::set<std::pair<OutputSpec::Kind, std::string_view>> outputs;
  for (const OutputSpec& spec : graph.outputs) {
    if (!outputs.emplace(spec.kind, spec.name).second) fail("two outputs are named {}", spec.name);
    if (spec.kind == OutputSpec::Kind::InputWrite && !inputs.contains(spec.name))
      fail("the graph writes to {}, which is not an input", spec.name);
    if (spec.kind == OutputSpec::Kind::AttributeWrite && !graph.attributes.contains(spec.name)) {
      fail("the graph writes to {}, which is not an attribute", spec.name);
    }
  }
}

/// A stand-in with the annotated metadata, if the annotation says enough.
std::optional<Arg> standIn(const Annotation& annotation) {
  switch (annotation.kind) {
    case Kind::None: return Arg();
    case Kind::Int:
    case Kind::Bool: return annotation.scalar;
    case Kind::Tensor:
      return annotation.tensor.subclass.empty() ? std::optional<Arg>(Tensor::withoutData(annotation.tensor))
                                                : std::nullopt;
    case Kind::List: break;
    default: return std::nullopt;
  }
  Args items;
  for (const Annotation& item : annotation.items) {
    std::optional<Arg> value = standIn(item);
    if (!value) return std::nullopt;
    items.push_back(std::move(*value));
  }
  return items;
}

/// Runs each call alone on stand-ins, so that an unknown call does not hide the ones after it.
class AnnotationChecker {
 public:
  explicit AnnotationChecker(AnnotationReport& report) : report_(report) {}

  void check(const Graph& graph) {
    for (const auto& node : graph.nodes()) {
      std::optional<Arg> value = node->kind == Node::Kind::CallFunction ? infer(*node) : std::nullopt;
      if (value && value->is<Tensor>()) compareStrides(*node, value->toTensor().meta());
      if (std::optional<Arg> recorded = standIn(node->annotation);
          recorded && (!value || node->annotation.stridesKnown))
        value = std::move(recorded);
      if (value) values_.emplace(node.get(), std::move(*value));
    }
    for (const auto& [name, subgraph] : graph.subgraphs)
      withContext("subgraph " + name, [&, &nested = *subgraph] { check(nested); });
  }

 private:
  std::optional<Arg> infer(const Node& node) {
    bool canInfer = isKnownCall(node);
    node.forEachInput([&](const Node* input) { canInfer = canInfer && values_.contains(input); });
    ++(canInfer ? report_.checkedCalls : report_.skippedCalls);
    if (!canInfer) return std::nullopt;
    Node unforced = node;
    unforced.annotation.stridesKnown = false;
    try {
      return callNode(unforced, [&](const Arg& arg) {
        return arg.mapLeaves(
            [&](const Arg& leaf) { return leaf.is<Node*>() ? values_.at(leaf.toNode()) : leaf; });
      });
    } catch (const Error& error) {
      failAt(node, error.what());
    }
  }

  void compareStrides(const Node& node, const TensorMeta& inferred) {
    if (node.annotation.kind != Kind::Tensor || !node.annotation.stridesKnown) return;
    if (inferred.rank() == node.meta().rank() && hasStrides(inferred, node.meta().strides)) return;
    report_.strideDifferences.push_back(fmt::format("node {} ({}) is recorded as {}, but inferred as {}",
                                                    node.name, node.target, node.meta().str(),
                                                    inferred.str()));
  }

  AnnotationReport& report_;
  std::unordered_map<const Node*, Arg> values_;
};

}  // namespace

void verifyStructure(const Graph& graph) {
  std::unordered_set<const Node*> defined;
  Node::Kind previous = Node::Kind::Placeholder;
  for (const auto& node : graph.nodes()) {
    if (previous == Node::Kind::Output) fail("node {} follows the return", node->name);
    if (node->kind == Node::Kind::Placeholder && previous != node->kind)
      fail("the input {} follows other nodes", node->name);
    withContext(fmt::format("node {} ({})", node->name, node->target),
                [&] { verifyNode(graph, *node, defined); });
    defined.insert(node.get());
    previous = node->kind;
  }
  verifyInterface(graph);
  for (const auto& [name, subgraph] : graph.subgraphs) {
    const auto isWrite = [](const OutputSpec& spec) { return spec.kind != OutputSpec::Kind::Result; };
    if (std::ranges::any_of(subgraph->outputs, isWrite))
      fail("the subgraph {} has an output that is a write", name);
    withContext("subgraph " + name, [&nested = *subgraph] { verifyStructure(nested); });
  }
}

AnnotationReport verifyAnnotations(const Graph& graph) {
  const HandlerScope scope(metaHandler());
  AnnotationReport report;
  AnnotationChecker(report).check(graph);
  return report;
}

}  // namespace ingot
