// Running passes on a graph that has calls which PyTorch takes, but Ingot's operators refuse.
#pragma once

#include "ir/graph/graph.h"

namespace ingot::aten {

/// Makes unknown operators of the annotated calls that Ingot refuses, such as those on complex numbers, so
/// that passes leave them as they are. Adds their names to `hidden`.
Graph hideRefusedCalls(const Graph& graph, std::vector<std::string>& hidden);
Graph restoreHiddenCalls(const Graph& graph);

}  // namespace ingot::aten
