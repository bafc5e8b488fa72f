// Reports where a call's time goes: the mean per call, for each step and summed for each kernel and module.
#pragma once

#include <ingot/runtime.h>

#include <span>
#include <string>

#include "compiler/driver/kernel_listing.h"
#include "compiler/files/input_file.h"
#include "ir/formats/json/json.h"

namespace ingot::cli {

/// Three tables: the kernels, slowest first, the tree of modules, and the steps in order.
std::string formatProfile(std::span<const ingot_step_info> steps);
/// The same, as the members "kernels", "modules" and "steps".
JsonMembers profileAsJson(std::span<const ingot_step_info> steps);
/// The mean call in Chrome's trace event format, which Perfetto opens: the steps, inside their modules.
std::string profileAsTrace(std::span<const ingot_step_info> steps);

/// The milliseconds of each of the listing's steps in such JSON. Throws Error if it is another program's.
std::vector<double> readStepTimes(const InputFile& file, const KernelListing& listing);

}  // namespace ingot::cli
