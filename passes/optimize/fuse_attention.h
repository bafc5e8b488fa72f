#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Turns a matrix product, any scaling and masking, a softmax and a second product into prim.attention,
/// unless something else uses the scores or the weights. NaN and fully masked rows give what they gave
/// before.
Graph fuseAttention(const Graph& graph);

}  // namespace ingot
