// Pointwise nests whose neighbouring points share loads: depthwise convolutions and pooling.
#pragma once

#include "ir/loop/program.h"

namespace ingot::cpu {

/// The same work, done for several neighbouring points at a time. A large window also slides along a few
/// whole rows for one vector of channels, which keeps its inputs in the first-level cache. Other nests come
/// back unchanged.
loop::Nest slidingForm(const loop::Nest& nest);

}  // namespace ingot::cpu
