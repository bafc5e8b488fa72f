#include "compiler/schedule/schedule_entries.h"

#include <algorithm>

#include "ir/support/error_context.h"
#include "passes/analysis/required_layouts.h"
#include "passes/loop/passes.h"
#include "passes/normalize/attribute_roles.h"
#include "passes/pipeline/graph_pipeline.h"
#include "passes/pipeline/shared_state.h"

namespace ingot {
namespace {

ScheduledEntry split(const EntryGraph& entry, const CompileOptions& options, const loop::Target& target) {
  // Calibration needs straight code, and a GPU would wait for the host in each trip of a loop.
  const bool unrolls = !options.samples.empty() || !target.readsPanels;
  ScheduledEntry result{
      .name = entry.name,
      .graph = options.externalWeights
                   ? toFunctionalPrimitives(withExternalWeights(*entry.graph), nullptr, unrolls)
                   : toFunctionalPrimitives(*entry.graph, nullptr, unrolls)};
  result.graph.convention.inputTree = inputTreeWithLayouts(*entry.graph);
  if (hasControlFlow(result.graph)) result.control = splitControlFlow(result.graph);
  return result;
}

std::span<Graph> straightGraphsOf(ScheduledEntry& entry) {
  return entry.control ? std::span(entry.control->parts) : std::span(&entry.graph, 1);
}

ScheduledProgram withUses(loop::Program program, KernelTable& table) {
  std::vector<KernelUse> uses = table.add(program);
  return {std::move(program), std::move(uses)};
}

void checkNames(std::span<const EntryGraph> entries) {
  if (entries.empty()) fail("there is no entry point to compile");
  for (const EntryGraph& entry : entries) {
    if (entry.name.empty()) fail("an entry point has no name");
    if (std::ranges::count(entries, entry.name, &EntryGraph::name) > 1)
      fail("two entry points are named {}", entry.name);
  }
}

void checkSharedStates(std::span<const EntryGraph> entries, std::span<const ScheduledEntry> scheduled,
                       const States& states) {
  for (size_t i = 0; i < entries.size(); ++i) {
    withContext("entry point " + entries[i].name,
                [&] { checkReadsStatesByName(*entries[i].graph, scheduled[i].graph, states); });
    for (const EntryGraph& earlier : entries.first(i)) {
      withContext(fmt::format("entry points {} and {}", earlier.name, entries[i].name),
                  [&] { checkOneModule(*earlier.graph, *entries[i].graph, states); });
    }
  }
}

}  // namespace

std::vector<ScheduledEntry> scheduleEntries(std::span<const EntryGraph> entries,
                                            const CompileOptions& options, const loop::Target& target,
                                            KernelTable& table, const Calibrator& calibrate) {
  checkNames(entries);
  const auto inEntry = [&](const std::string& name, const auto& action) {
    entries.size() == 1 ? action() : withContext("entry point " + name, action);
  };
  loop::Calibration calibration;
  loop::Options loopOptions{.target = target,
                            .quantization = options.quantization,
                            .precision = options.precision,
                            .calibration = &calibration,
                            .alwaysNarrows = entries.size() > 1,
                            .releasesWeights = options.releasesWeights};

  // All graphs come this far first, because what one of them writes is no weight for the others.
  options.announce("simplifying the graph");
  std::vector<ScheduledEntry> result;
  States states;
  for (const EntryGraph& entry : entries) {
    inEntry(entry.name, [&] {
      for (const Graph& graph : straightGraphsOf(result.emplace_back(split(entry, options, target))))
        collectStates(graph, states);
    });
  }
  if (entries.size() > 1) checkSharedStates(entries, result, states);
  for (ScheduledEntry& entry : result) {
    inEntry(entry.name, [&] {
      for (Graph& graph : straightGraphsOf(entry)) {
        markStates(graph, states);
        const Graph optimized = optimizePrimitives(graph);
        if (!options.samples.empty() && &entry == &result.front()) {
          if (entry.control)
            fail("a model with branches, loops or sizes that depend on data cannot be calibrated");
          calibration = calibrate(optimized, options);
        }
        options.announce("fusing kernels and packing weights");
        loop::Program program = loop::schedule(optimized, loopOptions);
        if (options.changeProgram) options.changeProgram(program);
        loopOptions.earlierBuffers = program.buffers;
        entry.preparations.push_back(
            program.preparation ? std::optional(withUses(*program.preparation, table)) : std::nullopt);
        entry.recoveries.push_back(program.recovery ? std::optional(withUses(*program.recovery, table))
                                                    : std::nullopt);
        entry.programs.push_back(withUses(std::move(program), table));
      }
    });
  }
  return result;
}

}  // namespace ingot
