// Checks what every loop pass relies on and must keep true.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

/// Throws InternalError, which names the pass that ran last and shows the nest.
void verify(const Program& program, std::string_view lastPass);

}  // namespace ingot::loop
