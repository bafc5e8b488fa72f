// Everything that calls to a program change.
#pragma once

#include <memory>
#include <vector>

#include "runtime/bindings.h"
#include "runtime/program.h"
#include "runtime/schedule.h"

namespace ingot::rt {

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
  void reset();
  ingot_tensor state(size_t index) const;
  void setProfiling(bool enabled);
  std::span<const ingot_step_info> profile() const { return selected_->schedule.profile(); }

 private:
  struct Entry {
    Entry(const Program& program, size_t index, std::span<std::byte* const> states,
          std::span<const HostKernel> kernels);
    Bindings bindings;
    Schedule schedule;
  };

  void allocateState();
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
  std::vector<std::unique_ptr<Entry>> entries_;
  Entry* selected_ = nullptr;
  int threads_ = 0;
  bool profiling_ = false;
};

}  // namespace ingot::rt
