// How large a graph is, for comparing it before and after passes.
#pragma once

#include "ir/replay/cost.h"

namespace ingot {

struct GraphSummary {
  /// Calls, those of subgraphs included.
  size_t calls = 0;
  Cost cost;
  /// The most that inputs and results of calls take at once, if each call runs by itself and each value is
  /// freed after its last use. Weights are apart.
  Sym peakBytes;
  Sym weightBytes;
};

GraphSummary summarize(const Graph& graph);

}  // namespace ingot
