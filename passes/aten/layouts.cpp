#include "passes/aten/layouts.h"

#include "ir/dispatch/functions.h"
#include "ir/loop/program.h"
#include "ir/replay/cost.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {
namespace {

bool dependsOnStrides(const Node& node) {
  const std::string_view family = familyOf(node);
  return family.find("stride") != std::string_view::npos ||
         family.find("storage") != std::string_view::npos || family.ends_with("is_contiguous") ||
         family.starts_with("view_") || family == "_reshape_alias" || node.target == "aten.view.dtype";
}

bool isAlwaysContiguous(const Node& node) {
  const std::string_view family = familyOf(node);
  return family == "linear" || family == "addmm" || family == "mm" || family == "bmm" ||
         family == "layer_norm";
}

/// The same call, for arguments with any strides.
Node loosened(Node node) {
  node.annotation.stridesKnown = false;
  for (Annotation& item : node.annotation.items) item.stridesKnown = false;
  if (node.target != "aten.view.default" && node.target != "aten._unsafe_view.default") return node;
  return {.target = "aten.reshape.default",
          .args = {argument(node, "self"), argument(node, "size")},
          .annotation = node.annotation};
}

/// `value` with the strides that `node` had, and in memory of its own.
Tensor restored(Tensor value, const Node& node, const Resolver& resolve) {
  bool isView = false;
  node.forEachInput([&](Node* input) {
    forEachTensor(resolve(input),
                  [&](const Tensor& given) { isView = isView || given.storage() == value.storage(); });
  });
  if (isView) value = op("clone", {value}, {{"memory_format", MemoryFormat::Contiguous}});
  // Stated even where it seems to change nothing, since PyTorch's backends differ in their results' strides.
  return node.meta().isContiguous() && !isView && !isAlwaysContiguous(node) ? contiguous(value)
                                                                            : inLayoutOf(value, node.meta());
}

}  // namespace

Layouts::Layouts(const Graph& graph, const Effects& effects)
    : graph_(graph), effects_(effects), roots_(rootsOf(graph)) {
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::CallFunction && !effects.isSettled(*node, node.get()))
      pinned_.insert(roots_.at(node.get()));
    if (node->kind == Node::Kind::Output || dependsOnStrides(*node) ||
        (effects.hasEffect(*node) && !isWriting(*node)))
      node->forEachInput([&](const Node* input) { pinned_.insert(roots_.at(input)); });
  }
}

std::optional<Graph> Layouts::change(NodeSet moved, const CallRewriter& change, int64_t allowedBytes) const {
  Graph result =
      removeDeadCode(rebuild(graph_, [&](const Node& node, const Builder& traced) -> std::optional<Arg> {
        const Resolver& resolve = traced.resolve;
        bool follows = false;
        node.forEachInput([&](const Node* input) { follows = follows || moved.contains(input); });
        std::optional<Arg> value = change ? change(node, traced) : std::nullopt;
        const bool isChanged = value.has_value();
        if (!value && (!follows || effects_.hasEffect(node))) return std::nullopt;
        if (!value) value = callNode(loosened(node), resolve);
        if (isPinned(node) && value->is<Tensor>())
          return roots_.at(&node) == &node ? Arg(restored(value->toTensor(), node, resolve)) : *value;
        if (isChanged || (!isAlwaysContiguous(node) && (value->is<Tensor>() || value->is<Args>())))
          moved.insert(&node);
        return value;
      }));
  if (loop::estimate(costOf(result).bytes) > loop::estimate(costOf(graph_).bytes) + allowedBytes)
    return std::nullopt;
  return result;
}

}  // namespace ingot::aten
