// Replacing C++ tensor subclasses by the plain tensors inside them.
#pragma once

#include <vector>

#include "ir/dispatch/subclass.h"
#include "ir/graph/graph.h"

namespace ingot {

struct UnwrappedGraph {
  /// A subclass input or result `x` has become `x.NAME` for each of its inner tensors.
  Graph graph;
  /// The original inputs and results, without data. Their plain tensors are the new graph's, in order.
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
};

/// Runs the subclasses' rules and records what they do. User-defined operators are expanded in the same walk,
/// because rules and operators may call each other. Throws Error for a subclass that is not among
/// `definitions`.
UnwrappedGraph unwrapSubclasses(const Graph& graph, const Definitions& definitions);

}  // namespace ingot
