// Content hashes that are equal across processes and machines.
#pragma once

#include <ingot/trace.h>

// digest(const Tensor&).
#include "ir/formats/digest.h"

namespace ingot {

/// Covers what `save` would write. The rules of subclasses and the bodies of operators are code, and count
/// only in the digest of `graph.unwrapped()`.
inline std::string digest(const TracedGraph& graph) { return digest(graph.graph()); }

}  // namespace ingot
