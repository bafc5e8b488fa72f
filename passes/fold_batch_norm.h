// Folding batch normalization, and any other scaling of channels, into weights.
#pragma once

#include "ir/graph.h"

namespace ingot {

/// Turns a convolution or matrix product with constant weights, followed by arithmetic with one finite
/// constant for each output channel, into one with scaled weights and a single added bias. Rounding changes.
Graph foldBatchNorm(const Graph& graph);

}  // namespace ingot
