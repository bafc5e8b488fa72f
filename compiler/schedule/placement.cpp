#include "compiler/schedule/placement.h"

#include "ir/error.h"
#include "runtime/kernel_abi.h"

namespace ingot {

using loop::Buffer;
using loop::BufferId;

Placement::Placement(const loop::Program& program, std::span<const artifact::BufferRef> inputs,
                     std::span<const artifact::BufferRef> outputs, StoredTensors& stored)
    : program_(&program), stored_(&stored), plan_(loop::planMemory(program, abi::kAlignment)) {
  stored.nextProgram();
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    const Buffer::Role role = program.buffers[id].role;
    if (role != Buffer::Role::Input && role != Buffer::Role::Output) continue;
    std::span<const artifact::BufferRef>& left = role == Buffer::Role::Input ? inputs : outputs;
    INGOT_ASSERT(!left.empty());
    places_.emplace(id, left.front());
    left = left.subspan(1);
  }
}

const artifact::BufferRef& Placement::of(BufferId id) {
  if (!places_.contains(id)) places_.emplace(id, place(id));
  return places_.at(id);
}

artifact::BufferRef Placement::place(BufferId id) {
  const Buffer& buffer = program_->buffers[id];
  if (buffer.role == Buffer::Role::Weight) return stored_->weight(buffer.name, buffer.data);
  if (buffer.role == Buffer::Role::State) return stored_->state(buffer.name, buffer.data);
  return {.space = artifact::Space::Arena, .offset = plan_.offsets[id]};
}

}  // namespace ingot
