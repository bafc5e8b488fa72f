// Seeded values, the same on every machine, for when real ones were explicitly not asked for.
#pragma once

#include <cstdint>
#include <random>

#include "ir/tensor/tensor.h"

namespace ingot {

/// Floats are uniform in [low, high). Integers and booleans are 0 or 1, which suits indices and masks.
/// Throws Error for a dtype that cannot be computed with.
void fillRandomly(Storage& storage, DType dtype, double low, double high, std::mt19937_64& generator);

}  // namespace ingot
