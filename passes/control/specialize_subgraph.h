// A branch or a loop's body, rewritten for the one call that runs it.
#pragma once

#include <optional>

#include "ir/graph/symbols.h"

namespace ingot {

struct Specialized {
  /// Functional primitives, in the symbols of the caller, whose weights are now its own attributes.
  Graph graph;
  /// For each placeholder, the position of the argument that it takes.
  std::vector<size_t> positions;
};

/// The first `carried` arguments change from trip to trip, so they stay inputs whatever they are. `taken` are
/// the symbols of the graphs around. Random numbers come from a generator of the subgraph's own, `stream`.
Specialized specializeSubgraph(const Graph& subgraph, const Graph& owner, const Args& arguments,
                               size_t carried, const SymbolNames& taken, int64_t stream);

/// Turns each result of a loop's body that is its carried value with a part replaced into a write to that
/// value. A loop that fills rows then does not copy them all in each trip. Says which results remain.
std::vector<bool> updateCarriedInPlace(Graph& body);

}  // namespace ingot
