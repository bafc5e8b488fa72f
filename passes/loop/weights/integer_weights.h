// A weight as integer levels, with all that an integer product needs beside them.
#pragma once

#include "passes/loop/weights/micro_kernels.h"
#include "passes/loop/weights/panels.h"

namespace ingot::loop {

/// Nothing if a value is not finite.
std::optional<BufferId> quantizeWeight(Program& program, const Weight& weight, const MicroKernel& kernel,
                                       const InputPlan& plan);

/// Nothing unless the weight is exactly integers of this format times scales.
std::optional<BufferId> keepIntegers(Program& program, const Weight& weight, const Format& format);

}  // namespace ingot::loop
