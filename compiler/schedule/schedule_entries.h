// From graphs to programs of kernels.
#pragma once

#include <span>

#include "compiler/schedule/entry_point.h"
#include "compiler/schedule/options.h"
#include "passes/loop/weights/calibration.h"

namespace ingot {

/// Runs an optimized graph on the options' samples.
using Calibrator = std::function<loop::Calibration(const Graph& graph, const CompileOptions& options)>;

/// Runs the graph passes and the loop passes, and adds the kernels to `table`.
std::vector<ScheduledEntry> scheduleEntries(std::span<const EntryGraph> entries,
                                            const CompileOptions& options, const loop::Target& target,
                                            KernelTable& table, const Calibrator& calibrate);

}  // namespace ingot
