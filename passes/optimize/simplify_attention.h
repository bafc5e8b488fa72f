// Finding the structure that models spell out around attention.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Drops a bias of zeros, turns a causal mask into the causal flag, keeps a broadcast bias small, and passes
/// repeated key and value heads as groups.
Graph simplifyAttention(const Graph& graph);

}  // namespace ingot
