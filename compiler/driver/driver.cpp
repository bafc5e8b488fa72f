#include "compiler/driver/driver.h"

#include <array>
#include <set>

#include "compiler/backends/cpu/back_end.h"
#include "compiler/backends/cuda/back_end.h"
#include "compiler/driver/calibrate.h"
#include "compiler/driver/kernel_listing.h"
#include "compiler/driver/provenance.h"
#include "compiler/driver/tune.h"
#include "compiler/schedule/schedule_entries.h"
#include "ir/loop/print.h"
#include "ir/support/error.h"
#include "passes/analysis/origins.h"

namespace ingot {
namespace {

std::unique_ptr<BackEnd> backEndFor(const CompileOptions& options) {
  if (options.externalWeights && options.quantization != loop::Quantization::None)
    fail("quantizing needs the weights' values, so they cannot be external");
  if (!options.samples.empty() && options.quantization == loop::Quantization::None)
    fail("calibration samples are for quantizing, but neither int8 nor int4 was asked for");
  checkMetadata(options);
  if (options.device == DeviceKind::Cuda) return cuda::makeBackEnd(options);
  return cpu::makeBackEnd(options);
}

ScheduledEntry scheduleOne(const Graph& graph, const CompileOptions& options, const BackEnd& backEnd,
                           KernelTable& table) {
  return std::move(
      scheduleEntries(std::array{EntryGraph{.graph = &graph}}, options, backEnd.target(), table, calibrate)
          .front());
}

std::vector<std::string> tensorNamesOf(std::span<const EntryGraph> entries) {
  std::set<std::string> names;
  for (const EntryGraph& entry : entries) {
    for (const auto* attributes : {&entry.graph->attributes, &entry.graph->unusedAttributes}) {
      for (const auto& [name, attribute] : *attributes) names.insert(name);
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace

artifact::Contents compile(std::span<const EntryGraph> entries, const CompileOptions& options) {
  const std::unique_ptr<BackEnd> backEnd = backEndFor(options);
  artifact::Contents contents;
  // First, because it reads all weights, which packing may then release.
  contents.provenance = provenanceOf(entries, options);
  contents.metadata = options.metadata;
  KernelTable table;
  const std::vector<ScheduledEntry> scheduled =
      scheduleEntries(entries, options, backEnd->target(), table, calibrate);
  if (options.tunes) tune(table, scheduled, *backEnd, options);
  backEnd->generate(table, scheduled, contents);
  if (options.externalWeights) contents.moduleTensors = tensorNamesOf(entries);
  for (size_t i = 0; i < entries.size(); ++i) contents.entryPoints[i].sizeNames = entries[i].sizeNames;
  return contents;
}

artifact::Contents compile(const Graph& graph, const CompileOptions& options) {
  return compile(std::array{EntryGraph{.graph = &graph}}, options);
}

std::string emit(const Graph& graph, EmitStage stage, const CompileOptions& options) {
  const std::unique_ptr<BackEnd> backEnd = backEndFor(options);
  KernelTable table;
  const ScheduledEntry entry = scheduleOne(graph, options, *backEnd, table);
  if (stage != EmitStage::Loops) return backEnd->text(table.kernels(), table.names(), stage);
  std::string text;
  for (size_t i = 0; i < entry.programs.size(); ++i) {
    if (entry.preparations[i]) text += "preparation\n" + toString(entry.preparations[i]->program);
    if (entry.control || entry.preparations[i]) text += fmt::format("part {}\n", i);
    text += toString(entry.programs[i].program);
  }
  return text;
}

KernelListing listKernels(const Graph& marked, const CompileOptions& options, EmitStage code) {
  const std::unique_ptr<BackEnd> backEnd = backEndFor(options);
  KernelTable table;
  KernelListing listing;
  const ScheduledEntry entry = scheduleOne(marked, options, *backEnd, table);
  std::vector<size_t> order;
  for (const ControlPlan::Step& step :
       entry.control ? entry.control->steps : std::vector<ControlPlan::Step>(1)) {
    if (step.kind == ControlPlan::Step::Kind::Call) order.push_back(step.target);
  }
  for (const size_t part : order) {
    const ScheduledProgram& scheduled = entry.programs[part];
    const auto nodes = nodesOfKernels(marked, scheduled.program);
    for (size_t i = 0; i < nodes.size(); ++i) {
      const loop::Kernel& kernel = scheduled.program.kernels[i];
      const loop::Nest& first = kernel.leader();
      listing.steps.push_back({.label = first.from.label,
                               .kernel = first.is<loop::HostCall>() ? first.as<loop::HostCall>().callee
                                                                    : table.names()[scheduled.uses[i].kernel],
                               .nodes = nodes[i],
                               .loops = describe(scheduled.program, kernel)});
    }
  }
  for (size_t i = 0; code != EmitStage::Loops && i < table.kernels().size(); ++i)
    listing.code[table.names()[i]] = backEnd->text({&table.kernels()[i], 1}, {&table.names()[i], 1}, code);
  return listing;
}

}  // namespace ingot
