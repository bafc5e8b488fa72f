#include "runtime/perf_map.h"

#include <fcntl.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace ingot::rt {

void announceToPerf(const format::Tables& tables, const format::Variant& variant, const std::byte* code) {
  const char* wanted = secure_getenv("INGOT_PERF_MAP");
  if (wanted == nullptr || std::strcmp(wanted, "1") != 0) return;
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/tmp/perf-%d.map", getpid());
  const int file = open(path.data(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (file < 0) return;
  const std::span offsets = format::part(tables.kernelOffsets, variant.kernelOffsets);
  for (size_t i = 0; i < offsets.size(); ++i) {
    // A kernel's helper functions follow it.
    uint64_t end = variant.imageBytes;
    for (const uint64_t other : offsets) end = other > offsets[i] ? std::min(end, other) : end;
    dprintf(file, "%" PRIxPTR " %" PRIx64 " ingot::%s\n", reinterpret_cast<uintptr_t>(code + offsets[i]),
            end - offsets[i], tables.text(tables.kernels[i].name));
  }
  close(file);
}

}  // namespace ingot::rt
