// Functionalization.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Removes every write. The final values of changed inputs and attributes become outputs. Operators that
/// write nothing keep their names.
///
/// An unknown operator is taken to follow ATen's conventions: it writes its first argument if its name ends
/// in an underscore, and its `out` argument, and otherwise gives fresh results.
Graph functionalize(const Graph& graph);

}  // namespace ingot
