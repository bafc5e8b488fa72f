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

void Schedule::update(const Bindings& bindings, Memory& arena) {
  for (const HostCall& call : hostCalls_) call.requireKernel();
  // Another entry point may have replaced the arena.
  if (sizesVersion_ != bindings.sizesVersion() || arena_.data() != arena.data() ||
      arena_.size() != arena.size()) {
    sizesVersion_ = 0;
    resize(bindings.sizes(), arena);
    sizesVersion_ = bindings.sizesVersion();
    arena_ = arena.bytes();
  }
  for (const uint32_t i : boundBuffers_) {
    const format::Buffer& buffer = part(manifest_.buffers, entry_.buffers)[i];
    void* data =
        buffer.space == Space::Input ? bindings.inputData(buffer.index) : bindings.outputData(buffer.index);
    // A needless store would evict the line from every worker's cache.
    if (buffers_[i] != data) buffers_[i] = data;
  }
}

void Schedule::resize(const Sizes& sizes, Memory& arena) {
  const int64_t arenaBytes = sizes[entry_.arenaBytes];
  if (arenaBytes < 0)
    fail(INGOT_ERROR_ARGUMENT, "the inputs' sizes give an intermediate value a negative size");
  arena.reserve(static_cast<size_t>(arenaBytes));
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const format::Buffer& buffer = part(manifest_.buffers, entry_.buffers)[i];
    if (buffer.space != Space::Arena) continue;
    const int64_t offset = sizes[buffer.index];
    if (offset < 0 || offset > arenaBytes) {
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
    ingot_step_info& record = profile_[index];
    record.tiles = steps_[index].tiles;
    record.flops = sizes[part(manifest_.steps, entry_.steps)[index].flops];
    record.bytes = sizes[part(manifest_.steps, entry_.steps)[index].bytes];
    record.calls += 1;
    record.nanoseconds += static_cast<uint64_t>(std::chrono::nanoseconds(end - start).count());
    start = end;
  }
}

void Schedule::clearProfile() {
  for (ingot_step_info& record : profile_)
    record = {.label = record.label, .kernel = record.kernel, .module = record.module};
}

}  // namespace ingot::rt
