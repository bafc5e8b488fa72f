// An entry point's steps with their arguments resolved, so that a call is little more than a loop over them.
#pragma once

#include <span>
#include <vector>

#include "runtime/bindings.h"
#include "runtime/host_call.h"
#include "runtime/kernel_helpers.h"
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

  /// Brings the steps' arguments up to date with prepared bindings, and grows the arena to fit them.
  void update(const Bindings& bindings, Memory& arena);
  /// The most tiles in any step.
  int64_t widestStep() const { return widestStep_; }

  /// Both throw Failure after a step that reports a fault or whose kernel fails.
  void run(Team& team);
  void runTimed(Team& team, const Sizes& sizes);

  void clearProfile();
  std::span<const ingot_step_info> profile() const { return profile_; }

 private:
  struct Step {
    /// Null for a host call.
    abi::Kernel kernel = nullptr;
    int64_t tiles = 0;
    abi::KernelCall call{};
    size_t hostCall = 0;
  };

  void resize(const Sizes& sizes, Memory& arena);
  void runStep(Team& team, size_t index);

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
