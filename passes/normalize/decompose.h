// Decomposition.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Replaces each known operator by its primitives. Writes stay, as prim.write.
Graph decompose(const Graph& graph);

}  // namespace ingot
