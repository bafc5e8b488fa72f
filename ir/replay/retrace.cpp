#include "ir/replay/retrace.h"

#include "ir/graph/symbols.h"
#include "ir/replay/transforms.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

bool isSubclass(const Node& node) { return !node.annotation.tensor.subclass.empty(); }

bool mustStayOpaque(const Node& node, const Resolver& resolve) {
  if (node.target == kGetItem) return !node.args.empty() && resolve(node.args[0]).is<Node*>();
  bool opaque = !isKnownCall(node) || isSubclass(node);
  node.forEachInput(
      [&](Node* input) { opaque = opaque || isSubclass(*input) || resolve(input).is<Node*>(); });
  return opaque;
}

}  // namespace

Retrace::Retrace(const Graph& graph, Tracer::Level level, NodeRewriter rewriter)
    : source_(&graph), tracer_(level), rewriter_(std::move(rewriter)) {
  tracer_.graph().attributes = graph.attributes;
  tracer_.graph().outputs = graph.outputs;
  tracer_.graph().convention = graph.convention;
  tracer_.reserveSymbols(symbolsOf(graph));
}

Graph Retrace::trace() {
  const HandlerScope scope(tracer_);
  return tracer_.finish(run(*source_, traceInputs()));
}

Args Retrace::traceInputs() {
  Args inputs;
  for (const Node* placeholder : source_->placeholders()) {
    tracer_.setSource(placeholder->source);
    inputs.push_back(tracer_.record(*placeholder));
  }
  return inputs;
}

Tensor Retrace::attribute(const Node& node, const Attribute& attribute) {
  active_->setSource(node.source);
  Tensor tensor = active_->attribute(node.target, attribute);
  active_->name(tensor, node.name);
  return tensor;
}

Arg Retrace::evaluate(const Graph& owner, const Node& node, const Resolver& resolve) {
  active_->setSource(node.source);
  if (active_->level() == Tracer::Level::Primitives && isTransform(node))
    return callTransform(owner, node, resolve, std::bind_front(&Retrace::traceBody, this));
  if (mustStayOpaque(node, resolve)) return copyOpaque(withResolvedArgs(owner, node, resolve));
  active_->suggestSymbols(newSymbolsOf(node));
  const std::optional<Arg> replacement = rewriter_ ? rewriter_(node, resolve) : std::nullopt;
  Arg result =
      replacement
          ? mapTensors(*replacement, [&](const Tensor& tensor) { return active_->lift(tensor, node.name); })
          : callNode(node, resolve);
  passName(node, result);
  return result;
}

Args Retrace::traceBody(const Graph& body, const Args& inputs) {
  Tracer* outer = std::exchange(active_, &dynamic_cast<Tracer&>(HandlerScope::current()));
  Args results = runApart(body, inputs);
  active_ = outer;
  return results;
}

Node Retrace::withResolvedArgs(const Graph& owner, const Node& node, const Resolver& resolve) {
  const auto resolveLeaf = [&](const Arg& leaf) -> Arg {
    Arg value = resolve(leaf);
    if (!value.is<Node*>() || value.toNode()->kind != Node::Kind::GetAttr) return value;
    const std::string& name = value.toNode()->target;
    const auto found = owner.subgraphs.find(name);
    if (found == owner.subgraphs.end()) fail("the subgraph {} belongs to another graph", name);
    return active_->subgraph(name, found->second);
  };
  Node copy = node;
  copy.annotation = mapSizes(node.annotation, [&](const Sym& size) { return withBindings(size); });
  for (Arg& arg : copy.args) arg = arg.mapLeaves(resolveLeaf);
  for (Keyword& keyword : copy.keywords) keyword.value = keyword.value.mapLeaves(resolveLeaf);
  return copy;
}

Graph rewrite(const Graph& graph, const NodeRewriter& rewriter) {
  return Retrace(graph, Tracer::Level::Operators, rewriter).trace();
}

}  // namespace ingot
