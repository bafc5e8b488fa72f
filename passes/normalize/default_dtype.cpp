#include <algorithm>
#include <array>

#include "ir/dispatch/operator.h"
#include "passes/analysis/arguments.h"
#include "passes/analysis/effects.h"
#include "passes/analysis/graph_copier.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

bool isTensor(const Node& node) { return node.annotation.kind == Annotation::Kind::Tensor; }

bool takesFloatTensor(const Node& node) {
  bool found = false;
  node.forEachInput(
      [&](const Node* input) { found = found || (isTensor(*input) && isFloat(input->meta().dtype)); });
  return found;
}

bool isFloatNumber(const Arg& arg) {
  return arg.is<double>() || (arg.is<Node*>() && arg.toNode()->annotation.kind == Annotation::Kind::Float);
}

/// Whether the call works in the default dtype, although its result does not show that.
bool comparesAsFloats(const Node& node, const Args& args) {
  static constexpr auto kComparisons = std::to_array<std::string_view>(
      {"eq", "ne", "lt", "le", "gt", "ge", "not_equal", "less", "less_equal", "greater", "greater_equal",
       "isin", "bucketize", "searchsorted", "isclose"});
  std::string_view name = familyOf(node);
  if (name.ends_with('_')) name.remove_suffix(1);
  return std::ranges::count(kComparisons, name) > 0 && std::ranges::any_of(args, isFloatNumber);
}

class Speller {
 public:
  Speller(const Graph& graph, DType dtype) : copier_(graph), dtype_(dtype) {
    copier_.result.unusedAttributes = graph.unusedAttributes;
    for (auto& [name, subgraph] : copier_.result.subgraphs)
      subgraph = std::make_shared<const Graph>(spellOutDefaultDtype(*subgraph, dtype));
    for (const auto& node : graph.nodes()) copier_.copy(*node, spelledOut(*node));
  }

  Graph take() { return std::move(copier_.result); }

 private:
  Node spelledOut(const Node& node) {
    const Operator* op = OperatorTable::builtin().find(node.target);
    if (op == nullptr || !node.target.starts_with("aten.") || !isTensor(node) || takesFloatTensor(node))
      return node;
    const std::vector<Parameter>& parameters = op->schema.parameters;
    const Args args = op->schema.bind(node.args, node.keywords);
    const bool compares = comparesAsFloats(node, args);
    if (!compares && node.meta().dtype != dtype_) return node;
    if (compares && parameters.front().written) return inPlaceComparison(node, args);
    Node changed = node;
    const bool takesDType = findArgument(node, "dtype") != nullptr;
    if (takesDType) setArgument(changed, "dtype", dtype_);
    for (size_t i = 0; !takesDType && i < args.size(); ++i) {
      const std::string& name = parameters[i].name;
      if (name != "condition" && name != "sorter") setArgument(changed, name, cast(args[i], node));
    }
    return changed;
  }

  /// `x.gt_(1.5)` as `x.copy_(x.to(dtype).gt_(1.5))`.
  Node inPlaceComparison(const Node& node, const Args& args) {
    Node comparison{.target = node.target, .args = args, .source = node.source};
    setArgument(comparison, "self", cast(argument(node, "self"), node));
    comparison.annotation = input(comparison, "self").annotation;
    Node store = node;
    store.target = "aten.copy_.default";
    store.args = {argument(node, "self"), copier_.copy(node, std::move(comparison))};
    store.keywords.clear();
    return store;
  }

  Arg cast(const Arg& arg, const Node& user) {
    if (!arg.is<Node*>() || !isTensor(*arg.toNode())) return arg;
    const TensorMeta& meta = arg.toNode()->meta();
    Annotation annotation = Annotation::of(TensorMeta::contiguous(dtype_, meta.sizes, meta.device));
    annotation.stridesKnown = false;
    return copier_.result.append({.name = arg.toNode()->name + "_as_default",
                                  .target = "aten.to.dtype",
                                  .args = {copier_.copyOf(arg.toNode()), dtype_},
                                  .annotation = std::move(annotation),
                                  .source = user.source});
  }

  GraphCopier copier_;
  DType dtype_;
};

}  // namespace

Graph spellOutDefaultDtype(const Graph& graph, DType dtype) {
  return dtype == DType::F32 ? graph.clone() : Speller(graph, dtype).take();
}

}  // namespace ingot
