// Dead code elimination.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Removes unused calls, attributes and subgraphs. Writes, checks and unknown operators stay.
Graph removeDeadCode(const Graph& graph);

}  // namespace ingot
