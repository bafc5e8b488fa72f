// Common subexpression elimination.
#pragma once

#include "ir/graph.h"

namespace ingot {

/// Merges calls that have the same operator and arguments, unless a write could tell them apart.
Graph mergeCommonCalls(const Graph& graph);

}  // namespace ingot
