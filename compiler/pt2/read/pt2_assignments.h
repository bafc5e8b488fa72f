// `torch.export` records `self.total = value` only for the root module's buffers, and drops it elsewhere.
#pragma once

#include "ir/graph/graph.h"

namespace ingot::pt2 {

/// A guard with the condition 0 for each buffer that the graph reads and never writes, although one of its
/// source lines assigns that buffer. The graph then prints, but never runs.
std::vector<Guard> guardsForDroppedAssignments(const Graph& graph);

}  // namespace ingot::pt2
