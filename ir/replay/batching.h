// `vmap`: a tensor that stands for each member of a batch, so that every primitive runs once for all of them.
#pragma once

#include "ir/tensor/tensor.h"

namespace ingot {

/// Hides the first dimension. An inner `vmap` has a higher `level`.
Tensor batched(const Tensor& whole, int64_t level);
/// Shows it again. A tensor that is the same for all `count` members is repeated.
Tensor unbatched(const Tensor& member, int64_t level, const Sym& count);

}  // namespace ingot
