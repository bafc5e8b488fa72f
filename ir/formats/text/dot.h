// A graph for Graphviz to draw.
#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace ingot {

/// One box for each node, and a cluster for each subgraph.
std::string printDot(const Graph& graph);

}  // namespace ingot
