#include <algorithm>
#include <map>

#include "ir/dispatch/subclass_handler.h"
#include "ir/graph/control_flow.h"
#include "ir/replay/replay.h"
#include "ir/replay/transforms.h"
#include "ir/support/error.h"
#include "ir/support/error_context.h"
#include "passes/analysis/effects.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

bool isFlashAttention(const Node& node) {
  return node.target == "aten._scaled_dot_product_flash_attention.default";
}

/// The operator leaves these out, because their sizes and values follow PyTorch's choice of kernel.
bool isBackwardOnlyResult(const Node& node) {
  if (node.target != kGetItem || node.args.size() != 2 || !node.args[0].is<Node*>()) return false;
  const Node& call = *node.args[0].toNode();
  if (isFlashAttention(call)) return node.args[1] != Arg(0) && node.args[1] != Arg(1);
  return isKnownCall(call) && familyOf(call).find("embedding_bag") != std::string_view::npos &&
         node.args[1] != Arg(0);
}

/// Each problem once, with the places where it occurs.
class Problems {
 public:
  void visit(const Graph& graph) {
    for (const Guard& guard : graph.guards) {
      if (guard.condition == 0) add("guard that no call can be shown to meet", guard.message);
    }
    for (const auto& node : graph.nodes()) {
      // Flash attention's random state is unsigned.
      if (!isFlashAttention(*node) && !isBackwardOnlyResult(*node)) visit(node->annotation, *node);
      if (node->kind == Node::Kind::GetAttr) visitAttribute(graph, *node);
      node->forEachInput([&](const Node* input) {
        if (isBackwardOnlyResult(*input))
          add(fmt::format("result of {} that is meant for the backward pass; use only the first",
                          isFlashAttention(*input->args[0].toNode()) ? "flash attention" : "embedding_bag"),
              placeOf(*input));
      });
      if (node->kind != Node::Kind::CallFunction) continue;
      if (const Graph* subgraph = inlinedSubgraph(graph, *node)) {
        visit(*subgraph);
      } else if (isControlFlow(*node)) {
        visitControlFlow(graph, *node);
      } else if (isTransform(*node)) {
        if (const Graph* body = bodyOfTransform(graph, *node)) visit(*body);
      } else if (node->target == kWrapTarget || node->target == kInnerTarget) {
        add("subclass whose rules are in C++: save `unwrapped()` of the traced graph, and compile that",
            placeOf(*node));
      } else if (!isKnownCall(*node)) {
        add(fmt::format("unsupported operator {}", node->target), placeOf(firstWithSource(graph, *node)));
      }
    }
  }

  void visitInput(const Node& input) {
    if (input.annotation.kind != Annotation::Kind::Tensor && input.annotation.kind != Annotation::Kind::Int)
      add("input that is not annotated as a tensor or an integer", input.target);
  }

  void report() const {
    if (places_.empty()) return;
    constexpr size_t kPlacesShown = 5;
    std::string text = "the model cannot be compiled:";
    for (const auto& [problem, places] : places_) {
      text += fmt::format("\n  {}", problem);
      for (size_t i = 0; i < std::min(places.size(), kPlacesShown); ++i)
        text += fmt::format("\n    {}", places[i]);
      if (places.size() > kPlacesShown)
        text += fmt::format("\n    and {} more", places.size() - kPlacesShown);
    }
    throw Error(text);
  }

 private:
  static std::string placeOf(const Node& node) {
    const std::string source = node.source.str();
    return fmt::format("node {}{}{}", node.name, source.empty() ? "" : ", from ", source);
  }

  /// A wrapper such as autocast has no source line of its own, but the nodes inside it do.
  static const Node& firstWithSource(const Graph& graph, const Node& node) {
    const Node* found = &node;
    node.forEachInput([&](const Node* input) {
      const auto subgraph = graph.subgraphs.find(input->target);
      if (input->kind != Node::Kind::GetAttr || subgraph == graph.subgraphs.end()) return;
      for (const auto& inner : subgraph->second->nodes()) {
        if (found->source.file.empty() && !inner->source.file.empty()) found = inner.get();
      }
    });
    return *found;
  }

  void add(const std::string& problem, std::string place) { places_[problem].push_back(std::move(place)); }

  void visit(const Annotation& annotation, const Node& node) {
    for (const Annotation& item : annotation.items) visit(item, node);
    if (annotation.kind != Annotation::Kind::Tensor) return;
    const TensorMeta& meta = annotation.tensor;
    if (!isSupported(meta.dtype))
      add(fmt::format("unsupported dtype {}", torchName(meta.dtype)), placeOf(node));
    if (!meta.subclass.empty())
      add(fmt::format("unsupported tensor subclass {}", meta.subclass), placeOf(node));
  }

  void visitControlFlow(const Graph& graph, const Node& node) {
    if (node.annotation.kind != Annotation::Kind::Tensor && node.annotation.kind != Annotation::Kind::List)
      add("branch or loop whose results are not annotated", placeOf(node));
    const ControlCall call = withContext(placeOf(node), [&] { return controlCallOf(graph, node); });
    visit(*call.first);
    visit(*call.second);
  }

  void visitAttribute(const Graph& graph, const Node& node) {
    const auto found = graph.attributes.find(node.target);
    if (found == graph.attributes.end() || found->second.tensor.hasData() ||
        !found->second.externalNames.empty())
      return;
    const std::string& reason = found->second.whyMissing;
    add(reason.empty() ? "weight without data" : "weight without data: " + reason, node.target);
  }

  std::map<std::string, std::vector<std::string>> places_;
};

}  // namespace

void checkSupported(const Graph& graph) {
  Problems problems;
  for (const Node* input : graph.placeholders()) problems.visitInput(*input);
  problems.visit(graph);
  problems.report();
}

}  // namespace ingot
