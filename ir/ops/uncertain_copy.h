// `reshape` and `contiguous` copy or alias depending on strides. A graph must choose once, taking dynamic
// sizes not to be 1, while PyTorch chooses at each call. The difference shows only if either tensor is
// written later.
#pragma once

#include "ir/tensor.h"

namespace ingot::ops {

/// Whether the operator would give a view of a source with this metadata, for a result of these sizes.
using AliasRule = std::function<bool(const TensorMeta& source, const Shape& sizes)>;

/// Gives `result`. If it is a copy that would be a view where some sizes are 1, a later write to it or to
/// `source` rules those sizes out.
Tensor guardingWrites(const Tensor& source, Tensor result, const AliasRule& aliases);

}  // namespace ingot::ops
