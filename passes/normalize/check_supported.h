// What can be compiled.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Throws one Error that lists every unknown operator, unsupported dtype, tensor subclass, input that is not
/// a tensor, and weight without data.
void checkSupported(const Graph& graph);

}  // namespace ingot
