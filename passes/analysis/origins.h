// From fused kernels back to the nodes of the graph that was compiled.
#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "ir/loop/program.h"

namespace ingot {

/// The same graph, with a `SourceInfo::origin` on each node, which passes hand on to what replaces it.
Graph markOrigins(const Graph& graph);

/// For each of `program.kernels`, the calls of `marked` and its subgraphs whose work it does, in the graph's
/// order. `program` was compiled from `marked`. A call may be in several kernels. One that left no code of
/// its own, such as a view or the first product of a fused attention, goes with the first kernel that uses
/// it. Calls on weights alone, which ran at compile time, and unused calls are in none.
std::vector<std::vector<const Node*>> nodesOfKernels(const Graph& marked, const loop::Program& program);

}  // namespace ingot
