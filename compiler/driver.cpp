#include "compiler/driver.h"

#include <algorithm>
#include <array>

#include "compiler/cpu/generate.h"
#include "compiler/kernel_listing.h"
#include "compiler/schedule/entry_point.h"
#include "ir/error.h"
#include "ir/loop/print.h"
#include "passes/graph_pipeline.h"
#include "passes/loop/passes.h"
#include "passes/origins.h"

namespace ingot {
namespace {

void announce(const CompileOptions& options, std::string_view stage) {
  if (options.progress) options.progress(stage);
}

std::vector<cpu::Machine> machinesFor(const CompileOptions& options) {
  std::vector<cpu::Machine> machines;
  machines.reserve(options.cpus.size());
  for (const std::string& name : options.cpus) machines.push_back(cpu::Machine::named(name));
  if (machines.empty()) machines.push_back(cpu::Machine::named("native"));
  return machines;
}

/// Takes a graph without control flow to a program of kernels.
loop::Program scheduled(const Graph& graph, const CompileOptions& options) {
  announce(options, "simplifying the graph");
  const Graph primitives = reduceToPrimitives(graph);
  announce(options, "fusing kernels and packing weights");
  return loop::schedule(primitives);
}

ScheduledEntry scheduleEntry(const EntryGraph& entry, const CompileOptions& options, KernelTable& table) {
  ScheduledEntry result{.name = entry.name, .convention = entry.graph->convention};
  result.programs.push_back({.program = scheduled(*entry.graph, options)});
  for (auto& [program, uses] : result.programs) uses = table.add(program);
  return result;
}

/// Adds a code variant for each machine, and gives each kernel's number of tiles.
std::vector<Sym> generateForCpus(const KernelTable& table, std::vector<cpu::Machine> machines,
                                 const CompileOptions& options, artifact::Contents& contents) {
  // The runtime takes the first variant that it can run.
  std::ranges::sort(machines, std::greater<>(), [](const cpu::Machine& machine) {
    return std::pair(machine.features.size(), machine.name);
  });
  std::vector<Sym> tiles(table.kernels().size());
  for (const cpu::Machine& machine : machines) {
    announce(options, fmt::format("generating {} kernels for {}", tiles.size(), machine.name));
    cpu::Generated generated = cpu::generate(table.kernels(), table.names(), machine);
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = max(generated.tiles[i], tiles[i]);
    contents.variants.push_back(std::move(generated.code));
  }
  return tiles;
}

cpu::CodeForm codeFormOf(EmitStage stage) {
  if (stage == EmitStage::Mlir) return cpu::CodeForm::Mlir;
  return stage == EmitStage::Llvm ? cpu::CodeForm::Llvm : cpu::CodeForm::Assembly;
}

}  // namespace

artifact::Contents compile(std::span<const EntryGraph> entries, const CompileOptions& options) {
  std::vector<cpu::Machine> machines = machinesFor(options);
  KernelTable table;
  std::vector<ScheduledEntry> schedules;
  for (const EntryGraph& entry : entries) schedules.push_back(scheduleEntry(entry, options, table));

  artifact::Contents contents{.kernelNames = table.names()};
  const std::vector<Sym> tiles = generateForCpus(table, std::move(machines), options, contents);
  StoredTensors stored(contents);
  for (const ScheduledEntry& entry : schedules)
    contents.entryPoints.push_back(buildEntryPoint(entry, tiles, stored));
  return contents;
}

artifact::Contents compile(const Graph& graph, const CompileOptions& options) {
  return compile(std::array{EntryGraph{.graph = &graph}}, options);
}

std::string emit(const Graph& graph, EmitStage stage, const CompileOptions& options) {
  const cpu::Machine machine = machinesFor(options).front();
  KernelTable table;
  const ScheduledEntry entry = scheduleEntry({.graph = &graph}, options, table);
  if (stage == EmitStage::Loops) return toString(entry.programs.front().program);
  return cpu::generateText(table.kernels(), table.names(), machine, codeFormOf(stage));
}

KernelListing listKernels(const Graph& marked, const CompileOptions& options, EmitStage code) {
  const cpu::Machine machine = machinesFor(options).front();
  KernelTable table;
  KernelListing listing;
  const ScheduledEntry entry = scheduleEntry({.graph = &marked}, options, table);
  for (const ScheduledProgram& scheduled : entry.programs) {
    const auto nodes = nodesOfKernels(marked, scheduled.program);
    for (size_t i = 0; i < nodes.size(); ++i) {
      const loop::Kernel& kernel = scheduled.program.kernels[i];
      const loop::Nest& first = kernel.nests.front();
      listing.steps.push_back({.label = first.label,
                               .kernel = first.form == loop::Nest::Form::HostCall
                                             ? first.callee
                                             : table.names()[scheduled.uses[i].kernel],
                               .nodes = nodes[i],
                               .loops = describe(scheduled.program, kernel)});
    }
  }
  for (size_t i = 0; code != EmitStage::Loops && i < table.kernels().size(); ++i) {
    listing.code[table.names()[i]] =
        cpu::generateText({&table.kernels()[i], 1}, {&table.names()[i], 1}, machine, codeFormOf(code));
  }
  return listing;
}

}  // namespace ingot
