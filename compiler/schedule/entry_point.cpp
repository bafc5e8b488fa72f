#include "compiler/schedule/entry_point.h"

#include <algorithm>

namespace ingot {
namespace {

using loop::Buffer;

std::vector<artifact::Port> portsOf(const loop::Program& program, Buffer::Role role) {
  std::vector<artifact::Port> ports;
  for (loop::BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.role != role) continue;
    const bool written =
        role == Buffer::Role::Input &&
        std::ranges::any_of(program.buffers, [&](const Buffer& other) { return other.finalValueOf == id; });
    const std::vector<std::string>& names = buffer.externalNames;
    ports.push_back({.name = names.empty() ? buffer.name : names.front(),
                     .dtype = buffer.holdsComplex ? complexType(buffer.dtype) : buffer.dtype,
                     .sizes = {buffer.sizes.begin(), buffer.sizes.end() - (buffer.holdsComplex ? 1 : 0)},
                     .written = written,
                     .number = buffer.number,
                     .aliases = {names.begin() + (names.empty() ? 0 : 1), names.end()}});
  }
  return ports;
}

artifact::EntryPoint straightEntry(const ScheduledProgram& scheduled, artifact::EntryPoint::Kind kind,
                                   std::span<const Sym> tiles, StoredTensors& stored) {
  const loop::Program& program = scheduled.program;
  Placement placement(program, stored);
  return {.inputs = portsOf(program, Buffer::Role::Input),
          .outputs = portsOf(program, Buffer::Role::Output),
          .guards = program.guards,
          .arenaBytes = placement.arenaBytes(),
          .steps = kernelSteps(scheduled, tiles, placement),
          .kind = kind};
}

/// `parts` has the entry point of each of the plan's parts.
artifact::EntryPoint controlEntry(const Graph& graph, const ControlPlan& plan,
                                  std::span<const size_t> parts) {
  artifact::EntryPoint entry{.guards = plan.guards};
  for (const Node* input : graph.placeholders()) {
    const OutputSpec write{OutputSpec::Kind::InputWrite, input->target};
    entry.inputs.push_back(
        input->annotation.kind == Annotation::Kind::Tensor
            ? artifact::Port{input->target, input->meta().dtype, input->meta().sizes,
                             std::ranges::count(graph.outputs, write) > 0}
            : artifact::Port{.name = input->target, .dtype = DType::I64, .number = input->annotation.scalar});
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorMeta& meta = graph.output().args[i].toNode()->meta();
    if (graph.outputs[i].kind == OutputSpec::Kind::Result)
      entry.outputs.push_back({graph.outputs[i].name, meta.dtype, meta.sizes});
  }
  const size_t inputs = entry.inputs.size();
  const size_t ports = inputs + entry.outputs.size();
  entry.valueCount = plan.valueCount - ports;
  for (const ControlPlan::Step& step : plan.steps) {
    artifact::ControlStep& added = entry.control.emplace_back();
    added.kind = static_cast<artifact::ControlStep::Kind>(step.kind);
    added.target = step.kind == ControlPlan::Step::Kind::Call ? parts[step.target] : step.target;
    for (const size_t value : step.values) {
      using artifact::Space;
      if (value < inputs) {
        added.buffers.push_back({Space::Input, value});
      } else {
        added.buffers.push_back(value < ports ? artifact::BufferRef{Space::Output, value - inputs}
                                              : artifact::BufferRef{Space::Value, value - ports});
      }
    }
  }
  return entry;
}

}  // namespace

void addEntryPoints(std::span<const ScheduledEntry> entries, std::span<const Sym> tiles,
                    artifact::Contents& contents) {
  using Kind = artifact::EntryPoint::Kind;
  std::vector<artifact::EntryPoint>& all = contents.entryPoints;
  all.resize(entries.size());
  StoredTensors stored(contents);
  for (size_t index = 0; index < entries.size(); ++index) {
    const ScheduledEntry& entry = entries[index];
    std::vector<size_t> parts;
    for (size_t i = 0; i < entry.programs.size(); ++i) {
      stored.nextProgram();
      if (entry.preparations[i])
        all.push_back(straightEntry(*entry.preparations[i], Kind::Preparation, tiles, stored));
      if (entry.recoveries[i])
        all.push_back(straightEntry(*entry.recoveries[i], Kind::Recovery, tiles, stored));
      parts.push_back(entry.control ? all.size() : index);
      if (entry.control) all.emplace_back();
      all[parts.back()] =
          straightEntry(entry.programs[i], entry.control ? Kind::Part : Kind::Public, tiles, stored);
    }
    if (entry.control) all[index] = controlEntry(entry.graph, *entry.control, parts);
    all[index].name = entry.name;
    all[index].inputTree = entry.graph.convention.inputTree;
    all[index].outputTree = entry.graph.convention.outputTree;
  }
}

}  // namespace ingot
