// A step that calls one of the application's kernels.
#pragma once

#include <ingot/runtime.h>

#include <span>
#include <vector>

#include "runtime/sizes.h"

namespace ingot::rt {

struct HostKernel {
  const char* name = nullptr;
  /// Null until the application registers it.
  ingot_kernel function = nullptr;
  void* user = nullptr;

  /// Throws Failure if the kernel fails or throws. `where` starts the message.
  void call(const char* where, std::span<const ingot_tensor> inputs,
            std::span<const ingot_tensor> outputs) const;
};

class HostCall {
 public:
  /// `kernels` has every name that the program calls, and outlives this.
  HostCall(const Manifest& manifest, const format::Step& step, std::span<const HostKernel> kernels);

  /// Throws Failure unless the kernel is registered.
  void requireKernel() const;
  void resize(const Sizes& sizes);
  /// For each of the step's buffers.
  std::vector<size_t> bufferBytes() const;
  /// Takes the step's buffers. Throws Failure.
  void run(void* const* buffers);

 private:
  const Manifest& manifest_;
  const HostKernel* kernel_;
  const char* label_;
  size_t inputCount_;
  /// The inputs, then the outputs.
  std::vector<format::Port> ports_;
  std::vector<ingot_tensor> tensors_;
  std::vector<int64_t> sizes_;
};

}  // namespace ingot::rt
