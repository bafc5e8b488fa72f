// Local simplification of primitives.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Removes primitives that change nothing and merges chains of views. Results stay the same to the bit, for
/// NaN, infinities and signed zeros too.
Graph simplify(const Graph& graph);

}  // namespace ingot
