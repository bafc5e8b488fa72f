// Content hashes that are equal across processes and machines (docs/cache.md).
#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace ingot {

/// Covers the subclass's name, the dtype, the sizes and the values, and neither strides nor addresses. Throws
/// Error for a tensor without data.
std::string digest(const Tensor& tensor);

/// Covers all that the JSON form says, and the values of the attributes that have data.
std::string digest(const Graph& graph);

}  // namespace ingot
