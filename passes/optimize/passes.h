// The compiler's optimizations on graphs. Each is in the file of its name, or in cse.cpp and dce.cpp.
#pragma once

#include "passes/analysis/graph_copier.h"

namespace ingot {

/// Merges calls that have the same operator and arguments, unless a write could tell them apart.
Graph mergeCommonCalls(const Graph& graph);
/// The same, but the calls in `kept` stay.
Graph mergeCommonCallsExcept(const Graph& graph, const NodeSet& kept);

/// Removes unused calls, attributes and subgraphs. Writes, checks and unknown operators stay.
Graph removeDeadCode(const Graph& graph);

/// In a graph of functional primitives, moves the real and the imaginary parts of complex numbers separately,
/// so that they fuse. Only inputs, attributes and outputs stay complex.
Graph splitComplex(const Graph& graph);

/// Removes primitives that change nothing and merges chains of views. Results stay the same to the bit, for
/// NaN, infinities and signed zeros too.
Graph simplify(const Graph& graph);

/// Computes what depends on constant attributes alone, unless the result would be much larger than they are.
/// A view of an attribute shares its storage. Fills, iotas and index arithmetic on them stay calls, since
/// they cost nothing once lowered, and a result whose elements are all equal becomes a fill.
Graph foldConstants(const Graph& graph);

/// Turns a matrix product, any scaling and masking, a softmax and a second product into prim.attention. NaN
/// and fully masked rows give what they gave before.
Graph fuseAttention(const Graph& graph);

/// Drops a bias of zeros, turns a causal mask into the causal flag, keeps a broadcast bias small, and passes
/// repeated key and value heads as groups.
Graph simplifyAttention(const Graph& graph);

}  // namespace ingot
