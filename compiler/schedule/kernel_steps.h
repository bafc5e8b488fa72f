// From a program's kernels to an artifact's steps.
#pragma once

#include <span>
#include <vector>

#include "compiler/schedule/kernel_table.h"
#include "compiler/schedule/placement.h"

namespace ingot {

/// A program whose kernels are in the table.
struct ScheduledProgram {
  loop::Program program;
  std::vector<KernelUse> uses;
};

/// `tiles` has one count for each kernel of the table.
std::vector<artifact::KernelStep> kernelSteps(const ScheduledProgram& scheduled, std::span<const Sym> tiles,
                                              Placement& placement);

}  // namespace ingot
