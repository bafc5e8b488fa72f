// `checksum` at the speed of memory. Its source is compiled for AVX2, so it shares no inline code with
// others.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot::format {

uint64_t checksumWithAvx2(const void* bytes, size_t size);

}  // namespace ingot::format
