// The state of the random number generator, which is an ordinary written tensor: two i64 values, the seed and
// the count of draws so far. A graph of primitives owns it as a buffer, so each context of an artifact has
// its own. Dense tensors share one for each thread.
#pragma once

#include <string_view>

#include "ir/tensor/tensor.h"

namespace ingot {

/// The buffer's name, by which the runtime finds it too.
inline constexpr std::string_view kGeneratorName = "_random_generator";

/// Dense, with the seed 0.
inline Tensor newGenerator() { return Tensor::allocate(DType::I64, {2}); }

}  // namespace ingot
