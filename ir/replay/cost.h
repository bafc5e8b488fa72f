// The arithmetic and the memory traffic of calls, each taken by itself and before any fusion.
#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace ingot {

struct Cost {
  /// A multiplication and an addition count as two, and any other function of an element as one. Casts,
  /// copies and pointwise arithmetic on integers are not counted.
  Sym flops;
  /// Each argument read once and each result written once. A view moves nothing, and a lookup only what it
  /// picks.
  Sym bytes;
  /// False where an unknown operator is involved. It then counts with its annotations' bytes and no FLOPs.
  bool isComplete = true;

  Cost& operator+=(const Cost& other);
};

/// Derived from the primitives that the operator comes down to. Needs no weights. Zero for anything but a
/// call, and for a call of subgraphs, whose own nodes carry the cost.
Cost costOf(const Node& node);
/// Counts each subgraph once.
Cost costOf(const Graph& graph);

/// "1.81 GFLOP" and "46.8 MB" for the units "FLOP" and "B". A symbolic amount is written out: "512*s0 B".
std::string formatAmount(const Sym& amount, std::string_view unit);

}  // namespace ingot
