// Runs one entry point's schedule on a GPU. The device must be current, and whatever can fail throws Failure.
#pragma once

#include <memory>
#include <vector>

#include "runtime/cuda/graphs.h"
#include "runtime/cuda/loaded.h"
#include "runtime/cuda/matmul.h"
#include "runtime/schedule.h"

namespace ingot::rt::cuda {

/// What a context's entry points share.
struct Resources {
  DeviceMemory arena;
  std::optional<BlasHandle> blas;
  void* stream = nullptr;
};

class Launcher {
 public:
  Launcher(const Loaded& loaded, const Manifest& manifest, const format::Entry& entry, Schedule& schedule,
           Resources& resources);

  /// Returns whether the caller must wait: for the host's tensors, or before `raiseFault`.
  bool enqueue(Bindings& bindings, bool timed);
  /// Throws the first check that failed, if any did.
  void raiseFault() const;

 private:
  /// An input or an output. Kernels get a copy of one that is on the host or not aligned.
  struct Port {
    void* given = nullptr;
    size_t bytes = 0;
    bool isStaged = false;
    DeviceMemory staged;

    void* address() const { return isStaged ? staged.data() : given; }
  };

  void reserve(DeviceMemory& memory, size_t bytes, const char* purpose) const;
  bool place(Port& port, const ingot_tensor& tensor);
  void enqueueSteps(void* stream, const Sizes* timed);
  void launchKernel(size_t index, abi::cuda::Fault* fault, void* stream);
  void callLibrary(size_t index, void* stream);
  void callHost(size_t index);
  /// Whether the step cannot see a failed check on the GPU, and must not run after one.
  bool mustAwaitChecks(const format::Step& step) const;
  void fetchFaults();

  const Loaded& loaded_;
  const Manifest& manifest_;
  std::span<const format::Step> steps_;
  std::span<const format::Port> inputPorts_;
  Schedule& schedule_;
  Resources& resources_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  /// For each step.
  std::vector<std::unique_ptr<Matmul>> matmuls_;
  /// For each step that has checks.
  std::vector<abi::cuda::Fault> faults_;
  /// Those, and then the word that says which step failed.
  DeviceMemory deviceFaults_;
  std::vector<const void*> parameters_;
  bool canReplay_;
  Graphs graphs_;
};

}  // namespace ingot::rt::cuda
