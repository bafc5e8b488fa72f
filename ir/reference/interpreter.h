// The reference interpreter: slow, plain, and the oracle for every back end.
#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace ingot {

/// Sees each node's value as it is computed. Later calls may write to it.
using Observer = std::function<void(const Node& node, const Arg& value)>;

/// Takes a dense tensor for each placeholder and gives one for each `Result` output. Changed inputs and
/// attributes are changed in place. Throws Error if the inputs do not meet the annotations or the guards.
std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs,
                              const Observer& observer = nullptr);

}  // namespace ingot
