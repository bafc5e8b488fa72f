#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/checksum_avx2.h"
#include "runtime/format.h"

namespace ingot::format {

uint64_t checksum(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return checksumWithAvx2(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace ingot::format
