// The text of one kernel, for people.
#pragma once

#include <string>

#include "ir/loop/program.h"

namespace ingot::loop {

/// "uint8 by int8 in i32" for a tiled nest, and empty for any other.
std::string arithmeticOf(const Nest& nest);

/// Declares the buffers that the kernel uses, and then gives its nests.
std::string describe(const Program& program, const Kernel& kernel);

}  // namespace ingot::loop
