#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/format.h"

namespace ingot::format {

uint64_t checksum(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace ingot::format
