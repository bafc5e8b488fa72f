// Selecting by a mask, which gives sizes that depend on data.
#pragma once

#include "ir/ops/families.h"

namespace ingot::ops {

/// For each dimension, the coordinates of the elements that are not zero, in row-major order.
Tensors nonzeroCoordinates(const Tensor& self);

}  // namespace ingot::ops
