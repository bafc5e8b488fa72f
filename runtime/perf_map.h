// Kernel names for Linux's `perf`, which cannot find them in anonymous executable memory.
#pragma once

#include <cstddef>

#include "runtime/format.h"

namespace ingot::rt {

/// If INGOT_PERF_MAP is 1, appends the variant's kernels at `code` to /tmp/perf-PID.map. Never fails.
void announceToPerf(const format::Tables& tables, const format::Variant& variant, const std::byte* code);

}  // namespace ingot::rt
