#include "runtime/checksum_avx2.h"

#ifdef __x86_64__
#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 2048
#include <xxhash.h>

namespace ingot::format {

uint64_t checksumWithAvx2(const void* bytes, size_t size) { return XXH3_64bits(bytes, size); }

}  // namespace ingot::format
#endif
