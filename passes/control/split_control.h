// Cutting a graph wherever what runs next depends on data: at a branch, a loop, or a size read from a tensor.
#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace ingot {

/// Straight-line parts, and the steps that run them. Parts hand each other row-major tensors, which are
/// numbered: the graph's inputs, then its results, then the rest.
struct ControlPlan {
  struct Step {
    /// A Branch goes to `target` if its one value is zero. A Swap exchanges its two values.
    enum class Kind : uint8_t { Call, Swap, Branch, Jump };
    Kind kind = Kind::Call;
    /// A part, or a step.
    size_t target = 0;
    /// For a Call, the part's inputs and then its results.
    std::vector<size_t> values;
  };

  /// Each as `toFunctionalPrimitives` leaves a graph without control flow.
  std::vector<Graph> parts;
  std::vector<Step> steps;
  size_t valueCount = 0;
  /// Those on the inputs alone. The parts have the others.
  std::vector<Guard> guards;
};

/// Both take a graph from `toFunctionalPrimitives`.
bool hasControlFlow(const Graph& graph);
ControlPlan splitControlFlow(const Graph& graph);

}  // namespace ingot
