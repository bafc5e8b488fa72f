// Constant folding.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Computes what depends on constant attributes alone, unless the result would be much larger than they are.
/// A view of an attribute shares its storage. Fills, iotas and index arithmetic on them stay calls, since
/// they cost nothing once lowered, and a result whose elements are all equal becomes a fill.
Graph foldConstants(const Graph& graph);

}  // namespace ingot
