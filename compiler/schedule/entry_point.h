// From a graph's programs to an artifact's entry point.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/schedule/kernel_steps.h"
#include "ir/graph.h"

namespace ingot {

struct ScheduledEntry {
  std::string name;
  CallingConvention convention;
  /// One for each straight-line part of the graph.
  std::vector<ScheduledProgram> programs;
};

/// `tiles` has one count for each kernel of the table.
artifact::EntryPoint buildEntryPoint(const ScheduledEntry& scheduled, std::span<const Sym> tiles,
                                     StoredTensors& stored);

}  // namespace ingot
