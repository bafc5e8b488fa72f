// From a graph's programs to an artifact's entry points.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/schedule/kernel_steps.h"
#include "passes/control/split_control.h"

namespace ingot {

struct ScheduledEntry {
  std::string name;
  /// From `toFunctionalPrimitives`.
  Graph graph;
  std::optional<ControlPlan> control;
  /// One for the graph, or for each of the plan's parts.
  std::vector<ScheduledProgram> programs;
  /// For each of those, if it has external weights.
  std::vector<std::optional<ScheduledProgram>> preparations;
  std::vector<std::optional<ScheduledProgram>> recoveries;
};

/// Adds a public entry point for each, and after them their parts and preparations. `tiles` has one count for
/// each kernel of the table.
void addEntryPoints(std::span<const ScheduledEntry> entries, std::span<const Sym> tiles,
                    artifact::Contents& contents);

}  // namespace ingot
