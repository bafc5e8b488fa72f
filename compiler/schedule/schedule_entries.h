// From graphs to programs of kernels.
#pragma once

#include <span>

#include "compiler/schedule/entry_point.h"
#include "compiler/schedule/options.h"
#include "passes/loop/options.h"

namespace ingot {

/// Runs the graph passes and the loop passes, and adds the kernels to `table`.
std::vector<ScheduledEntry> scheduleEntries(std::span<const EntryGraph> entries,
                                            const CompileOptions& options, const loop::Target& target,
                                            KernelTable& table);

}  // namespace ingot
