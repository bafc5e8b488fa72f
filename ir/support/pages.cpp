#include "ir/support/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace ingot {

void pageOut(std::span<const std::byte> bytes) {
  const size_t head = reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte*>(bytes.data()) - head, bytes.size() + head, MADV_PAGEOUT);
}

}  // namespace ingot
