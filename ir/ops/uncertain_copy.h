// `reshape` and `contiguous` copy or alias depending on strides. A graph must choose once, taking dynamic
// sizes not to be 1, while PyTorch chooses at each call. The difference shows only if either tensor is
// written later.
//
// Each function gives `result`. If that is a copy which would be a view at some sizes, a later write to it or
// to `source` rules those sizes out.
#pragma once

#include "ir/tensor/tensor.h"

namespace ingot::ops {

Tensor guardingReshape(const Tensor& source, Tensor result);
Tensor guardingContiguous(const Tensor& source, Tensor result);

}  // namespace ingot::ops
