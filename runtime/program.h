// A loaded artifact: its tables, its weights and the code chosen for this machine.
#pragma once

#include <ingot/runtime.h>

#include <span>
#include <vector>

#include <memory>
#include "runtime/cuda/loaded.h"
#include "runtime/kernel_abi.h"
#include "runtime/manifest.h"
#include "runtime/memory.h"

namespace ingot::rt {

class Program {
 public:
  /// `owner` keeps `file` alive, unless the caller does. Throws Failure.
  Program(std::span<const std::byte> file, std::shared_ptr<const void> owner, bool withWeightCheck);
  /// The same artifact, with its external weights given. Throws Failure.
  std::shared_ptr<const Program> withWeights(std::span<const ingot_named_tensor> weights) const;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() = default;

  const Manifest& manifest() const { return manifest_; }
  const ingot_program_info& info() const { return info_; }
  /// For entry points that are not public, too.
  const ingot_entry_info& entryInfo(size_t index) const { return entries_[index]; }
  bool lacksWeights() const { return !externalPointers_.empty() && !hasPreparedWeights_; }
  /// Null for a CPU program. Otherwise weights have addresses on the GPU, and `kernel` is null.
  const cuda::Loaded* onDevice() const { return onDevice_.get(); }
  /// Only a preparation writes to it.
  std::byte* weight(size_t index) const { return weights_[index]; }
  size_t scratchBytes() const { return scratchBytes_; }
  abi::Kernel kernel(size_t index) const { return kernels_[index]; }
  const std::byte* bytesOf(const format::Data& data) const {
    return file_.data() + manifest_.header.weightsOffset + data.offset;
  }

 private:
  void loadCode();
  void loadOnDevice();
  void placePreparedWeights();
  void describePorts();
  void describeEntries();

  std::shared_ptr<const void> owner_;
  std::span<const std::byte> file_;
  Manifest manifest_;
  Memory code_;
  std::vector<abi::Kernel> kernels_;
  size_t scratchBytes_ = 0;
  Memory prepared_;
  bool hasPreparedWeights_ = false;
  std::unique_ptr<cuda::Loaded> onDevice_;
  std::vector<std::byte*> weights_;

  // What `info_` points into.
  std::vector<int64_t> minSizes_;
  std::vector<int64_t> maxSizes_;
  std::vector<const char*> sizeFormulas_;
  std::vector<ingot_port_info> ports_;
  std::vector<const ingot_port_info*> portPointers_;
  std::vector<const ingot_port_info*> statePointers_;
  std::vector<const ingot_port_info*> externalPointers_;
  std::vector<ingot_entry_info> entries_;
  std::vector<const ingot_entry_info*> entryPointers_;
  std::vector<const char*> hostKernels_;
  ingot_program_info info_{};
};

}  // namespace ingot::rt
