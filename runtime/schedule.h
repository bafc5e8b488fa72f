// An entry point's steps with their arguments resolved, so that a call is little more than a loop over them.
#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "runtime/bindings.h"
#include "runtime/host_call.h"
#include "runtime/kernel_helpers.h"
#include "runtime/poll.h"
#include "runtime/program.h"
#include "runtime/thread_pool.h"

namespace ingot::rt {

class Schedule {
 public:
  /// `states` holds the address of each state tensor. `kernels` outlives the schedule.
  Schedule(const Program& program, const format::Entry& entry, std::span<std::byte* const> states,
           std::span<const HostKernel> kernels);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  ~Schedule() = default;

  size_t arenaBytes(const Sizes& sizes) const;
  /// Brings the steps' arguments up to date with prepared bindings. `addressOf` takes an input or an output.
  template <typename AddressOf>
  void update(const Bindings& bindings, std::span<std::byte> arena, AddressOf addressOf) {
    updateSizes(bindings, arena);
    for (const uint32_t i : boundBuffers_) {
      void* data = addressOf(format::part(manifest_.buffers, entry_.buffers)[i]);
      // A needless store would evict the line from every worker's cache.
      if (buffers_[i] != data) buffers_[i] = data;
    }
  }
  /// The most tiles in any step.
  int64_t widestStep() const { return widestStep_; }

  /// Both throw Failure after a step that reports a fault or whose kernel fails, or if `poll` does.
  void run(Team& team, Poll& poll);
  void runTimed(Team& team, Poll& poll, const Sizes& sizes);

  // For a device's launcher, which runs the steps itself.
  std::span<void* const> buffers() const { return buffers_; }
  std::span<const int64_t> sizes() const { return sizeArguments_; }
  int64_t tiles(size_t index) const { return steps_[index].tiles; }
  HostCall& hostCall(size_t index) { return hostCalls_[steps_[index].hostCall]; }
  /// Whether a position in `buffers` is a state or a written input.
  bool outlivesCall(size_t buffer) const;
  void record(size_t index, const Sizes& sizes, std::chrono::nanoseconds time);

  void clearProfile();
  std::span<const ingot_step_info> profile() const { return profile_; }

 private:
  struct Step {
    /// Null for a host call.
    abi::Kernel kernel = nullptr;
    int64_t tiles = 0;
    abi::KernelCall call{};
    size_t hostCall = 0;
    /// The tiles that each thread runs between polls. Zero if the step runs whole.
    int64_t batch = 0;
  };

  void updateSizes(const Bindings& bindings, std::span<std::byte> arena);
  void resize(const Sizes& sizes, std::span<std::byte> arena);
  void runStep(Team& team, Poll& poll, size_t index);
  int64_t batchOf(size_t index, const Sizes& sizes) const;

  const Manifest& manifest_;
  const format::Entry& entry_;
  std::vector<Step> steps_;
  std::vector<HostCall> hostCalls_;
  std::vector<void*> buffers_;
  std::vector<int64_t> sizeArguments_;
  /// The positions in `buffers_` of inputs and outputs, which may move with every call.
  std::vector<uint32_t> boundBuffers_;
  std::vector<ingot_step_info> profile_;
  Faults faults_;
  uint64_t sizesVersion_ = 0;
  std::span<const std::byte> arena_;
  int64_t widestStep_ = 0;
};

}  // namespace ingot::rt
