#include "ir/replay/autocast.h"

#include <unordered_map>

#include "ir/replay/replay.h"
#include "ir/replay/tracer.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

/// Autocasting leaves f64 alone.
bool isCastable(DType dtype) { return mathType(dtype) == DType::F32; }

std::optional<DType> firstTypeOf(const Annotation& result) {
  const Annotation& first = result.items.empty() ? result : result.items.front();
  return first.kind == Annotation::Kind::Tensor ? std::optional(first.tensor.dtype) : std::nullopt;
}

bool runsAsRecorded(const Node& node) {
  const HandlerScope scope(metaHandler());
  try {
    callNode(node, [](const Arg& arg) {
      return arg.mapLeaves([](const Arg& leaf) {
        return leaf.is<Node*>() ? describedBy(leaf.toNode()->annotation, 1.0) : leaf;
      });
    });
    return true;
  } catch (const Error&) {
    // If the dtypes were not the cause, the call fails again once it has its casts.
    return false;
  }
}

Node* castTo(DType dtype, Node* input, const Node& user, Graph& graph) {
  if (input->annotation.kind != Annotation::Kind::Tensor) return input;
  const TensorMeta& meta = input->meta();
  if (!isCastable(meta.dtype) || meta.dtype == dtype) return input;
  Annotation annotation = Annotation::of(TensorMeta::contiguous(dtype, meta.sizes, meta.device));
  annotation.stridesKnown = false;
  return graph.append({.name = input->name + "_autocast",
                       .target = "aten.to.dtype",
                       .args = {input, dtype},
                       .annotation = std::move(annotation),
                       .source = user.source});
}

}  // namespace

Graph spellOutAutocast(const Graph& block) {
  Graph result;
  result.attributes = block.attributes;
  result.outputs = block.outputs;
  result.guards = block.guards;
  for (const auto& [name, subgraph] : block.subgraphs)
    result.subgraphs[name] = std::make_shared<const Graph>(spellOutAutocast(*subgraph));
  std::unordered_map<const Node*, Node*> copies;
  for (const auto& node : block.nodes()) {
    std::optional<DType> wanted;
    if (node->kind == Node::Kind::CallFunction && node->target.starts_with("aten.") && isKnownCall(*node)) {
      if (node->annotation.kind == Annotation::Kind::Unknown && !node->target.starts_with("aten._assert") &&
          !node->target.starts_with("aten.sym_")) {
        fail("autocasting needs the dtype of each result, but {} has no annotation", node->name);
      }
      wanted = firstTypeOf(node->annotation);
      if (wanted && (!isCastable(*wanted) || runsAsRecorded(*node))) wanted.reset();
    }
    Node copy = *node;
    copy.replaceInputs([&](const Node* input) {
      return wanted ? castTo(*wanted, copies.at(input), *node, result) : copies.at(input);
    });
    copies[node.get()] = result.append(std::move(copy));
  }
  return result;
}

}  // namespace ingot
