// What the passes over ATen calls share.
#pragma once

#include "passes/analysis/graph_copier.h"
#include "passes/optimize/rules.h"

namespace ingot::aten {

/// Calls "aten.NAME", or "aten.NAME.default" if `name` has no overload.
Tensor op(std::string_view name, Args args, const Keywords& keywords = {});
/// No call if the sizes are the same.
Tensor reshaped(const Tensor& x, const Shape& sizes);

/// The input, attribute or call that made the storage of a node's value.
const Node* rootOf(const Node& node);
using Roots = std::unordered_map<const Node*, const Node*>;
Roots rootsOf(const Graph& graph);
/// The roots of what the graph returns. A caller could tell if one were replaced by another value.
NodeSet escapingRoots(const Graph& graph);

/// `value` with the strides of `wanted`, by ATen calls, since later views may depend on them.
Tensor inLayoutOf(const Tensor& value, const TensorMeta& wanted);

/// Whether the call gives the same with `self` and `other` exchanged.
bool commutes(const Node& call);

/// `linear(x, weight, bias)`, or `x @ columns` with or without a `bias`.
const Graph& projectionPattern();

/// Applies the rules so that each value keeps its strides, and removes what is then unused.
Graph replaceCalls(const Graph& graph, std::vector<Rule> rules);

}  // namespace ingot::aten
