// Runs a grid on the calling thread, with a fiber for each thread of a block.
#pragma once

#include "tests/cuda/machine.h"

namespace ingot::emulation {

/// Each warp runs as far as it can before the next one starts, and each lane likewise, so a missing barrier
/// changes the result. The setting ORDER, "forward", "backward" or "shuffled", orders blocks, warps and
/// lanes.
void runGrid(Machine& machine, const Entry& entry, const unsigned long long* arguments, unsigned blocks,
             unsigned threads, unsigned sharedBytes);

}  // namespace ingot::emulation
