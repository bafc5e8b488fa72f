// A loaded artifact: its tables, its weights and the code chosen for this machine.
#pragma once

#include <ingot/runtime.h>

#include <span>
#include <vector>

#include "runtime/kernel_abi.h"
#include "runtime/manifest.h"
#include "runtime/memory.h"

namespace ingot::rt {

class Program {
 public:
  /// `storage` holds `file`, unless the caller keeps that alive. Throws Failure.
  Program(std::span<const std::byte> file, Memory storage, bool withWeightCheck);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() = default;

  const Manifest& manifest() const { return manifest_; }
  const ingot_program_info& info() const { return info_; }
  size_t scratchBytes() const { return scratchBytes_; }
  abi::Kernel kernel(size_t index) const { return kernels_[index]; }
  const std::byte* bytesOf(const format::Data& data) const {
    return file_.data() + manifest_.header.weightsOffset + data.offset;
  }

 private:
  void loadCode();
  void describePorts();
  void describeEntries();

  Memory storage_;
  std::span<const std::byte> file_;
  Manifest manifest_;
  Memory code_;
  std::vector<abi::Kernel> kernels_;
  size_t scratchBytes_ = 0;

  // What `info_` points into.
  std::vector<int64_t> minSizes_;
  std::vector<int64_t> maxSizes_;
  std::vector<const char*> sizeFormulas_;
  std::vector<ingot_port_info> ports_;
  std::vector<const ingot_port_info*> portPointers_;
  std::vector<const ingot_port_info*> statePointers_;
  std::vector<ingot_entry_info> entries_;
  std::vector<const ingot_entry_info*> entryPointers_;
  std::vector<const char*> hostKernels_;
  ingot_program_info info_{};
};

}  // namespace ingot::rt
