// Rounding weights to integer formats.
#pragma once

#include "passes/loop/weights/panels.h"

namespace ingot::loop {

/// Each group's scale is the one with the least squared error among a few near that of its extreme value.
Levels roundToNearest(const Tensor& matrix, const Format& format);

}  // namespace ingot::loop
