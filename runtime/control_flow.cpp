#include "runtime/control_flow.h"

#include <algorithm>
#include <ingot/runtime.hpp>

#include "runtime/context.h"
#include "runtime/failure.h"

namespace ingot::rt {
namespace {

bool isZero(const ingot_tensor& condition) {
  if (condition.data == nullptr)
    fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: a branch has no condition");
  const std::span bytes(static_cast<const std::byte*>(condition.data), runtime::byteSize(condition));
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

ingot_tensor ControlFlow::read(const format::Buffer& buffer, Bindings& outer) const {
  if (buffer.space == format::Buffer::Space::Input) return outer.input(buffer.index);
  const Value& value = values_[buffer.index];
  return {.data = value.memory.data(),
          .dtype = value.dtype,
          .rank = value.sizes.size(),
          .sizes = value.sizes.data()};
}

void ControlFlow::call(Context& context, size_t part, std::span<const format::Buffer> buffers,
                       Bindings& outer) {
  Routine& routine = context.routine(part);
  Bindings& inner = routine.bindings;
  const size_t inputs = manifest_.entries[part].inputs.count;
  for (size_t i = 0; i < inputs; ++i) inner.bindInput(i, read(buffers[i], outer));
  for (size_t i = 0; inputs + i < buffers.size(); ++i) {
    const format::Buffer& buffer = buffers[inputs + i];
    const ingot_tensor like = inner.output(i);
    std::span<std::byte> memory;
    if (buffer.space == format::Buffer::Space::Output) {
      memory = outer.settleOutput(buffer.index, like, context.stateBytes());
    } else {
      Value& value = values_[buffer.index];
      value.memory.reserve(runtime::byteSize(like));
      value.dtype = like.dtype;
      value.sizes.assign(like.sizes, like.sizes + like.rank);
      memory = value.memory.bytes();
    }
    inner.bindOutput(i, memory.data(), memory.size());
  }
  context.execute(routine);
}

void ControlFlow::run(Context& context, Bindings& outer) {
  const auto steps = format::part(manifest_.steps, entry_.steps);
  try {
    for (size_t next = 0; next < steps.size();) {
      context.poll().check();
      const format::Step& step = steps[next++];
      const auto buffers =
          format::part(manifest_.buffers, entry_.buffers).subspan(step.buffers.first, step.buffers.count);
      if (step.kind == format::Step::Kind::Call) {
        call(context, step.kernel, buffers, outer);
      } else if (step.kind == format::Step::Kind::Swap) {
        std::swap(values_[buffers[0].index], values_[buffers[1].index]);
      } else if (step.kind == format::Step::Kind::Jump || isZero(context.onHost(read(buffers[0], outer)))) {
        next = step.kernel;
      }
    }
  } catch (Failure& failure) {
    // A refused argument promises that nothing has run.
    if (failure.status == INGOT_ERROR_ARGUMENT) failure.status = INGOT_ERROR_FAULT;
    throw;
  }
}

}  // namespace ingot::rt
