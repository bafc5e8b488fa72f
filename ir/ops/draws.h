// Random numbers. Each is a hash of the seed and of its place among all draws, so none depends on threads or
// on the target. They are not PyTorch's numbers for the same seed.
#pragma once

#include "ir/tensor/tensor.h"

namespace ingot::ops {

/// In [0, 1), as multiples of the precision of `type`, so that none rounds to 1.
Tensor drawUniform(const Shape& sizes, DType type, const Device& device);
/// 63 random bits in each i64.
Tensor drawBits(const Shape& sizes, const Device& device);
/// True with the given probability.
Tensor drawChance(const Tensor& like, const Tensor& probability);

}  // namespace ingot::ops
