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
    ports.push_back({.name = buffer.name, .dtype = buffer.dtype, .sizes = buffer.sizes, .written = written});
  }
  return ports;
}

std::vector<artifact::BufferRef> firstPlaces(artifact::Space space, size_t count) {
  std::vector<artifact::BufferRef> places;
  for (size_t i = 0; i < count; ++i) places.push_back({.space = space, .index = i});
  return places;
}

}  // namespace

artifact::EntryPoint buildEntryPoint(const ScheduledEntry& scheduled, std::span<const Sym> tiles,
                                     StoredTensors& stored) {
  const loop::Program& program = scheduled.programs.front().program;
  artifact::EntryPoint entry{.name = scheduled.name,
                             .inputs = portsOf(program, Buffer::Role::Input),
                             .outputs = portsOf(program, Buffer::Role::Output),
                             .guards = program.guards,
                             .inputTree = scheduled.convention.inputTree,
                             .outputTree = scheduled.convention.outputTree};
  Placement placement(program, firstPlaces(artifact::Space::Input, entry.inputs.size()),
                      firstPlaces(artifact::Space::Output, entry.outputs.size()), stored);
  entry.arenaBytes = placement.arenaBytes();
  entry.steps = kernelSteps(scheduled.programs.front(), tiles, placement);
  return entry;
}

}  // namespace ingot
