// Which attributes are state, and which are given only when an artifact is loaded.
#pragma once

#include <map>
#include <string>

#include "ir/graph/graph.h"

namespace ingot {

/// The attributes that some graph of an artifact writes, with their first values.
using States = std::map<std::string, Tensor>;

/// Adds those that a functional graph writes. Throws Error if a known one has another dtype or other sizes.
void collectStates(const Graph& graph, States& states);
/// Has a functional graph write back the states that it only reads, so that no pass takes them for weights.
void markStates(Graph& graph, const States& states);

/// Drops the data of what a module's `state_dict` holds and the graph does not write.
Graph withExternalWeights(const Graph& graph);

}  // namespace ingot
