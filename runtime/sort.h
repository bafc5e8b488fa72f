// Sorting and selecting for generated kernels.
#pragma once

#include <cstdint>

namespace ingot::rt {

/// `abi::Helpers::sort`.
void sortRow(const void* keys, int64_t keyBytes, int64_t length, int64_t first, int64_t count,
             int64_t* positions);

}  // namespace ingot::rt
