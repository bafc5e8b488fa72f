// Common subexpression elimination.
#pragma once

#include <set>

#include "ir/graph/graph.h"

namespace ingot {

/// Merges calls that have the same operator and arguments, unless a write could tell them apart.
Graph mergeCommonCalls(const Graph& graph);
/// The same, but the nodes named in `kept` stay.
Graph mergeCommonCallsExcept(const Graph& graph, const std::set<std::string>& kept);

}  // namespace ingot
