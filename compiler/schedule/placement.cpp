#include "compiler/schedule/placement.h"

#include "ir/support/error.h"
#include "runtime/kernel_abi.h"

namespace ingot {

using loop::Buffer;
using loop::BufferId;

Placement::Placement(const loop::Program& program, StoredTensors& stored)
    : program_(&program), stored_(&stored), plan_(loop::planMemory(program, abi::kAlignment)) {
  size_t inputs = 0;
  size_t outputs = 0;
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    const Buffer::Role role = program.buffers[id].role;
    if (role == Buffer::Role::Input) places_[id] = {.space = artifact::Space::Input, .index = inputs++};
    if (role == Buffer::Role::Output) places_[id] = {.space = artifact::Space::Output, .index = outputs++};
  }
}

const artifact::BufferRef& Placement::of(BufferId id) {
  if (!places_.contains(id)) places_.emplace(id, place(id));
  return places_.at(id);
}

artifact::BufferRef Placement::place(BufferId id) {
  const Buffer& buffer = program_->buffers[id];
  if (buffer.role == Buffer::Role::Weight)
    return buffer.data.defined() ? stored_->weight(buffer) : stored_->prepared(id, buffer);
  if (buffer.role == Buffer::Role::State) return stored_->state(buffer.name, buffer.data);
  return {.space = artifact::Space::Arena, .offset = plan_.offsets[id]};
}

}  // namespace ingot
