#include "runtime/schedule.h"

#include <algorithm>
#include <chrono>

#include "runtime/failure.h"

namespace ingot::rt {

using format::part;
using Space = format::Buffer::Space;

Schedule::Schedule(const Program& program, const format::Entry& entry, std::span<std::byte* const> states,
                   std::span<const HostKernel> kernels)
    : manifest_(program.manifest()),
      entry_(entry),
      buffers_(entry.buffers.count),
      sizeArguments_(entry.sizeArguments.count) {
  for (uint32_t i = 0; i < buffers_.size(); ++i) {
    const format::Buffer& buffer = part(manifest_.buffers, entry.buffers)[i];
    if (buffer.space == Space::Weight) {
      buffers_[i] = program.weight(buffer.index);
    } else if (buffer.space == Space::State) {
      buffers_[i] = states[buffer.index];
    } else if (buffer.space != Space::Arena) {
      boundBuffers_.push_back(i);
    }
  }
  for (const format::Step& step : part(manifest_.steps, entry.steps)) {
    const bool callsHost = step.kind == format::Step::Kind::HostCall;
    steps_.push_back({.kernel = callsHost ? nullptr : program.kernel(step.kernel),
                      .call = {.buffers = buffers_.data() + step.buffers.first,
                               .sizes = sizeArguments_.data() + step.sizeArguments.first,
                               .helpers = &kernelHelpers(),
                               .owner = &faults_},
                      .hostCall = hostCalls_.size()});
    if (callsHost) hostCalls_.emplace_back(manifest_, step, kernels);
    profile_.push_back({.label = manifest_.text(step.label),
                        .kernel = manifest_.kernelName(step),
                        .module = manifest_.text(step.module)});
  }
}

size_t Schedule::arenaBytes(const Sizes& sizes) const {
  const int64_t bytes = sizes[entry_.arenaBytes];
  if (bytes < 0) fail(INGOT_ERROR_ARGUMENT, "the inputs' sizes give an intermediate value a negative size");
  return static_cast<size_t>(bytes);
}

void Schedule::updateSizes(const Bindings& bindings, std::span<std::byte> arena) {
  for (const HostCall& call : hostCalls_) call.requireKernel();
  // Another entry point may have replaced the arena.
  if (sizesVersion_ == bindings.sizesVersion() && arena_.data() == arena.data() &&
      arena_.size() == arena.size())
    return;
  sizesVersion_ = 0;
  resize(bindings.sizes(), arena);
  sizesVersion_ = bindings.sizesVersion();
  arena_ = arena;
}

void Schedule::resize(const Sizes& sizes, std::span<std::byte> arena) {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const format::Buffer& buffer = part(manifest_.buffers, entry_.buffers)[i];
    if (buffer.space != Space::Arena) continue;
    const int64_t offset = sizes[buffer.index];
    if (offset < 0 || offset > sizes[entry_.arenaBytes]) {
      fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: a buffer lies outside the arena");
    }
    buffers_[i] = arena.data() + offset;
  }
  std::ranges::transform(part(manifest_.sizeArguments, entry_.sizeArguments), sizeArguments_.begin(),
                         [&](format::Formula formula) { return sizes[formula]; });
  for (HostCall& call : hostCalls_) call.resize(sizes);
  widestStep_ = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].tiles = sizes[part(manifest_.steps, entry_.steps)[i].tiles];
    widestStep_ = std::max(widestStep_, steps_[i].tiles);
  }
}

inline void Schedule::runStep(Team& team, size_t index) {
  const Step& step = steps_[index];
  if (step.kernel == nullptr) {
    hostCalls_[step.hostCall].run(step.call.buffers);
    return;
  }
  team.run(step.kernel, &step.call, step.tiles);
  if (faults_.any()) faults_.raise(manifest_, part(manifest_.steps, entry_.steps)[index]);
}

void Schedule::run(Team& team) {
  for (size_t index = 0; index < steps_.size(); ++index) runStep(team, index);
}

void Schedule::runTimed(Team& team, const Sizes& sizes) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  for (size_t index = 0; index < steps_.size(); ++index) {
    runStep(team, index);
    const Clock::time_point end = Clock::now();
    record(index, sizes, end - start);
    start = end;
  }
}

void Schedule::record(size_t index, const Sizes& sizes, std::chrono::nanoseconds time) {
  ingot_step_info& info = profile_[index];
  info.tiles = steps_[index].tiles;
  info.flops = sizes[part(manifest_.steps, entry_.steps)[index].flops];
  info.bytes = sizes[part(manifest_.steps, entry_.steps)[index].bytes];
  info.calls += 1;
  info.nanoseconds += static_cast<uint64_t>(time.count());
}

void Schedule::clearProfile() {
  for (ingot_step_info& record : profile_)
    record = {.label = record.label, .kernel = record.kernel, .module = record.module};
}

}  // namespace ingot::rt
