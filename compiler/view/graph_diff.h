// What a pass changed.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// The node's line of graph text.
std::string statementOf(const Node& node);

/// The statements that only one graph has, marked `-` and `+`, in the order of the graphs. Nodes are paired
/// by their names, which passes keep.
std::string diffGraphs(const Graph& before, const Graph& after);

}  // namespace ingot
