// Reports where a call's time goes: the mean per call, for each step and summed for each kernel.
#pragma once

#include <ingot/runtime.h>

#include <span>
#include <string>

#include "ir/json/json.h"

namespace ingot::cli {

/// Two tables: the kernels, slowest first, and the steps in order.
std::string formatProfile(std::span<const ingot_step_info> steps);

/// The same, as the members "kernels" and "steps".
JsonMembers profileAsJson(std::span<const ingot_step_info> steps);

}  // namespace ingot::cli
