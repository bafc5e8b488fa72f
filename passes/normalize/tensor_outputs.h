// Making every output a tensor.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Returns each number as a tensor without dimensions, and leaves out each None. Sizes must be Syms already.
Graph makeOutputsTensors(const Graph& graph);

}  // namespace ingot
