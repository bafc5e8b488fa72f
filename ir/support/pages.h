// Keeping a mapped file out of the process's resident memory.
#pragma once

#include <cstddef>
#include <span>

namespace ingot {

/// Tells the system that these bytes will not be read again soon. It never changes them.
void pageOut(std::span<const std::byte> bytes);

}  // namespace ingot
