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
    steps_[i].batch = batchOf(i, sizes);
    widestStep_ = std::max(widestStep_, steps_[i].tiles);
  }
}

bool Schedule::outlivesCall(size_t buffer) const {
  const auto [space, index] = part(manifest_.buffers, entry_.buffers)[buffer];
  return space == Space::State ||
         (space == Space::Input &&
          (part(manifest_.ports, entry_.inputs)[index].flags & format::Port::kWritten) != 0);
}

int64_t Schedule::batchOf(size_t index, const Sizes& sizes) const {
  // Each takes tens of milliseconds, beside which waiting for the team's last tile is nothing.
  constexpr int64_t kBatchFlops = int64_t{1} << 33;
  constexpr int64_t kMostTiles = int64_t{1} << 15;
  constexpr int64_t kFewestTiles = 8;
  const format::Step& step = part(manifest_.steps, entry_.steps)[index];
  const int64_t tiles = steps_[index].tiles;
  const int64_t batches = (std::max<int64_t>(sizes[step.flops], 0) / kBatchFlops) + 1;
  const int64_t batch = std::clamp(tiles / batches, kFewestTiles, kMostTiles);
  if (batch >= tiles) return 0;
  // Stopping halfway would leave a tensor that is partly old and partly new.
  for (size_t i = 0; i < step.buffers.count; ++i) {
    if (outlivesCall(step.buffers.first + i)) return 0;
  }
  return batch;
}

inline void Schedule::runStep(Team& team, Poll& poll, size_t index) {
  const Step& step = steps_[index];
  if (index != 0) poll.check();
  if (step.kernel == nullptr) {
    hostCalls_[step.hostCall].run(step.call.buffers);
    return;
  }
  int64_t first = 0;
  const int64_t batch = poll.isSet() ? step.batch * team.size() : 0;
  for (; batch != 0 && step.tiles - first > 2 * batch; first += batch) {
    team.run(step.kernel, &step.call, first + batch, first);
    if (!faults_.any()) poll.check();
  }
  team.run(step.kernel, &step.call, step.tiles, first);
  if (faults_.any()) faults_.raise(manifest_, part(manifest_.steps, entry_.steps)[index]);
}

void Schedule::run(Team& team, Poll& poll) {
  for (size_t index = 0; index < steps_.size(); ++index) runStep(team, poll, index);
}

void Schedule::runTimed(Team& team, Poll& poll, const Sizes& sizes) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  for (size_t index = 0; index < steps_.size(); ++index) {
    runStep(team, poll, index);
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
