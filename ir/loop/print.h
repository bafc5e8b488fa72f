// The text of one kernel, for people.
#pragma once

#include <string>

#include "ir/loop/program.h"

namespace ingot::loop {

/// Declares the buffers that the kernel uses, and then gives its nests.
std::string describe(const Program& program, const Kernel& kernel);

}  // namespace ingot::loop
