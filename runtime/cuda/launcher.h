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
  /// Whether the application captures the calls in graphs of its own, which may be launched at any later
  /// time.
  bool isCaptured = false;
  DeviceMemory arena;
  DeviceMemory counters;
  /// The blocks that were outgrown, but that such graphs still use.
  std::vector<DeviceMemory> retired;
  std::optional<BlasHandle> blas;
  void* stream = nullptr;
};

/// Throws a failed check of the step that is number `ordinal` among the entry point's steps with checks.
[[noreturn]] void raiseFault(const Manifest& manifest, const format::Entry& entry, uint64_t ordinal,
                             const abi::cuda::Fault& fault);

class Launcher {
 public:
  Launcher(const Loaded& loaded, const Manifest& manifest, const format::Entry& entry, Schedule& schedule,
           Resources& resources);

  /// Returns whether the caller must wait, and then call `raiseFault`. Given a notice, a call whose tensors
  /// are all on the GPU reports there instead.
  bool enqueue(Bindings& bindings, bool timed, abi::cuda::Notice* notice);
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

  /// A library call, made for these size arguments.
  struct Prepared {
    std::vector<int64_t> sizes;
    std::unique_ptr<Matmul> matmul;
  };

  void reserve(DeviceMemory& memory, size_t bytes, const char* purpose) const;
  bool place(Port& port, const ingot_tensor& tensor);
  void enqueueSteps(void* stream, const Sizes* timed);
  void launchKernel(size_t index, std::span<void* const> buffers, std::span<const int64_t> sizes,
                    abi::cuda::Fault* fault, void* stream);
  void launch(const Function& function, unsigned blocks, void* stream);
  void callLibrary(size_t index, std::span<void* const> buffers, std::span<const int64_t> sizes,
                   void* stream);
  void reportFailure(abi::cuda::Notice* notice);
  /// The word that says which step failed.
  const std::byte* failedWord() const { return deviceFaults_.data() + std::span(faults_).size_bytes(); }
  void callHost(size_t index);
  /// Whether the step cannot see a failed check on the GPU, and must not run after one.
  bool mustAwaitChecks(const format::Step& step) const;
  void fetchFaults();

  const Loaded& loaded_;
  const Manifest& manifest_;
  const format::Entry& entry_;
  std::span<const format::Step> steps_;
  std::span<const format::Port> inputPorts_;
  Schedule& schedule_;
  Resources& resources_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  /// For each step.
  std::vector<Prepared> matmuls_;
  /// For each step that has checks.
  std::vector<abi::cuda::Fault> faults_;
  /// Those, and then the word that says which step failed.
  DeviceMemory deviceFaults_;
  std::vector<const void*> parameters_;
  /// Whether no step needs the host.
  bool runsUnattended_;
  Graphs graphs_;
};

}  // namespace ingot::rt::cuda
