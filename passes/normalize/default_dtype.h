// PyTorch's default dtype, which a graph does not record and Ingot's operators take to be f32.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Adds the casts and `dtype` arguments that PyTorch implies while its default dtype is `dtype`.
Graph spellOutDefaultDtype(const Graph& graph, DType dtype);

}  // namespace ingot
