// Everything that calls to a program change.
#pragma once

#include <memory>
#include <vector>

#include <optional>
#include "runtime/bindings.h"
#include "runtime/control_flow.h"
#include "runtime/cuda/session.h"
#include "runtime/footprint.h"
#include "runtime/program.h"
#include "runtime/schedule.h"

namespace ingot::rt {

/// What a context keeps for one entry point: a schedule, or control flow.
struct Routine {
  Routine(const Program& program, size_t index, std::span<std::byte* const> states,
          std::span<const HostKernel> kernels);
  const format::Entry& entry;
  Bindings bindings;
  std::optional<Schedule> schedule;
  std::optional<ControlFlow> control;
};

/// <ingot/runtime.h> says what each function does. They throw Failure.
class Context {
 public:
  explicit Context(std::shared_ptr<const Program> program);

  void select(const char* name);
  Bindings& bindings() { return selected_->bindings; }
  void run();

  void setThreads(int count);
  int threads() const { return threads_ != 0 ? threads_ : defaultThreads(); }
  void setKernel(const char* name, ingot_kernel function, void* user);
  void setPoll(ingot_poll function, void* user) { poll_ = Poll(function, user); }
  void reset();
  void seed(uint64_t seed);
  ingot_tensor state(size_t index);
  bool isSeeded() const { return isSeeded_; }
  /// Takes the state of a context of the same artifact, except what came with this program's own weights.
  /// Only a seed that was chosen is taken.
  void takeStateOf(Context& other);
  bool isOnDevice() const { return device_ != nullptr; }
  void setStream(void* stream);
  void wait();
  void setProfiling(bool enabled);
  const ingot_step_info* step(size_t index) const;

  // For control flow and preparations.
  Routine& routine(size_t index);
  void execute(Routine& routine);
  Poll& poll() { return poll_; }
  ingot_tensor onHost(const ingot_tensor& tensor) { return device_ ? device_->onHost(tensor) : tensor; }
  std::span<const std::byte> stateBytes() const { return state_.bytes(); }

 private:
  void allocateState();
  /// Null stands for zeros.
  void setState(size_t index, const std::byte* value);
  void restartGenerators();
  void drawSeed();
  void releaseMemory();
  void selectIndex(size_t index);

  std::shared_ptr<const Program> program_;
  Memory arena_;
  /// The calling thread's. Workers have their own.
  Memory scratch_;
  Memory state_;
  std::vector<std::byte*> stateTensors_;
  /// One for each name that the program calls.
  std::vector<HostKernel> kernels_;
  /// Each is made when it is first selected.
  std::vector<std::unique_ptr<Routine>> routines_;
  /// Null for a CPU program.
  std::unique_ptr<cuda::Session> device_;
  Routine* selected_ = nullptr;
  Poll poll_;
  Footprint footprint_;
  std::vector<size_t> generators_;
  uint64_t seed_ = 0;
  bool isSeeded_ = false;
  /// How many forks had led to the process that drew the seed.
  unsigned seedForks_ = 0;
  int threads_ = 0;
  bool profiling_ = false;
};

}  // namespace ingot::rt
