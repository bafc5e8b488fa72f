// The mean that variances and normalizations measure deviations from.
#pragma once

#include "ir/tensor/tensor.h"

namespace ingot::ops {

/// The mean over `dims`, which stay with size 1, in f64. Where the elements are all equal it is exactly their
/// value. A plain mean can be off by a rounding error, which a norm would magnify to the size of real data.
Tensor centerOf(const Tensor& x, const Dims& dims);

}  // namespace ingot::ops
