// What passes and emitters need to know of a machine.
#pragma once

#include <cstdint>

namespace ingot {

/// Columns in one panel of a packed weight. The same for every target, so that they can share weights.
inline constexpr int64_t kPanelWidth = 16;

struct Target {
  /// f32 elements in a vector register. Divides kPanelWidth.
  int lanes = 4;
  int vectorRegisters = 16;
  /// The size of one core's second-level cache.
  int64_t cacheBytes = int64_t{512} * 1024;
  /// Whether the hardware converts between f16 and f32.
  bool convertsF16 = false;
};

}  // namespace ingot
