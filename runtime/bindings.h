// The tensors that a context has bound to one entry point, and the checks on them.
#pragma once

#include <ingot/runtime.h>

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/memory.h"
#include "runtime/sizes.h"

namespace ingot::rt {

namespace cuda {
class Device;
}

/// Every function that checks throws Failure. Checks are repeated only after what they depend on has changed.
class Bindings {
 public:
  /// `device` is null for a CPU program.
  Bindings(const Manifest& manifest, const format::Entry& entry, const ingot_entry_info& info,
           const cuda::Device* device);

  const ingot_entry_info& info() const { return info_; }
  size_t inputIndex(const char* name) const;
  size_t outputIndex(const char* name) const;
  /// A refused tensor leaves the input unbound, so that an earlier one is not used by mistake.
  /// `strides` may be null.
  void bindInput(size_t index, const ingot_tensor& tensor, const int64_t* strides = nullptr);
  void unbindInput(size_t index);
  void bindOutput(size_t index, void* data, size_t capacity);
  void bindOutput(size_t index, const ingot_tensor& tensor, const int64_t* strides);
  ingot_tensor output(size_t index);
  /// The dense tensor that kernels see. Valid after `prepare`.
  ingot_tensor input(size_t index);

  /// Checks everything and allocates the outputs that the caller does not own. Nothing may overlap `state`.
  void prepare(std::span<const std::byte> state) {
    if (!numbers_.empty()) readNumbers();
    if (!placed_) place(state);
    if (stagedCount_ != 0) copyStaged(true);
  }
  /// After a call, brings its writes to the inputs that it had to copy.
  void finish() {
    if (stagedCount_ != 0) copyStaged(false);
  }
  /// Gives an output whose sizes depend on data those of `like`, and its memory.
  std::span<std::byte> settleOutput(size_t index, const ingot_tensor& like, std::span<const std::byte> state);

  /// Frees the dense copies of inputs.
  void releaseMemory();

  // What follows is valid after `prepare`.
  /// Of all inputs and outputs.
  size_t totalBytes() const { return totalBytes_; }
  const Sizes& sizes() const { return sizes_; }
  /// Changes whenever `sizes` may have, and is never 0.
  uint64_t sizesVersion() const { return sizesVersion_; }
  void* inputData(size_t index) const {
    return inputs_[index].isStaged ? inputs_[index].staged.data() : inputs_[index].data;
  }
  void* outputData(size_t index) const {
    const Output& output = outputs_[index];
    return output.given != nullptr ? output.given : output.owned.data();
  }

 private:
  struct Input {
    void* data = nullptr;
    size_t bytes = 0;
    bool bound = false;
    /// Whether it is strided or unaligned, so that kernels get a dense copy.
    bool isStaged = false;
    std::vector<int64_t> strides;
    Memory staged;
  };
  struct Output {
    void* given = nullptr;
    size_t capacity = 0;
    Memory owned;
    std::vector<int64_t> sizes;
    size_t bytes = 0;
    bool dependsOnData = false;
  };
  struct Extent {
    uintptr_t start = 0;
    uintptr_t end = 0;
    bool written = false;
    const char* kind = nullptr;
    const char* name = nullptr;
  };

  void checkReadable(size_t index, const void* data) const;
  void readNumbers();
  void copyStaged(bool inward);
  void checkCapacity(size_t index) const;
  void solve();
  void place(std::span<const std::byte> state);
  void checkOverlap(std::span<const std::byte> state);

  const Manifest& manifest_;
  const format::Entry& entry_;
  const ingot_entry_info& info_;
  const cuda::Device* device_;
  Sizes sizes_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Extent> extents_;
  /// The inputs that are numbers.
  std::vector<size_t> numbers_;
  size_t stagedCount_ = 0;
  size_t totalBytes_ = 0;
  uint64_t sizesVersion_ = 0;
  bool solved_ = false;
  bool placed_ = false;
};

}  // namespace ingot::rt
