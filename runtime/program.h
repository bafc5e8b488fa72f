// A loaded artifact: its tables, its weights and the code chosen for this machine.
#pragma once

#include <ingot/runtime.h>

#include <span>
#include <vector>

#include <memory>
#include "runtime/cuda/loaded.h"
#include "runtime/kernel_abi.h"
#include "runtime/manifest.h"
#include "runtime/mapped_file.h"
#include "runtime/memory.h"

namespace ingot::rt {

class Context;

/// An artifact's bytes.
struct Source {
  std::span<const std::byte> bytes;
  /// Keeps them alive, unless the caller does.
  std::shared_ptr<const void> owner;
  /// Null unless they are a file's.
  const MappedFile* file = nullptr;
  /// Null unless each variant's code is executable already, at these addresses.
  const void* const* code = nullptr;
};

class Program : public std::enable_shared_from_this<Program> {
 public:
  /// Throws Failure.
  Program(Source source, bool withWeightCheck);
  /// The same artifact, with its external weights given. Throws Failure.
  std::shared_ptr<const Program> withWeights(std::span<const ingot_named_tensor> weights) const;
  /// The external weights as they were given, in memory that `context`, one of this program's, owns. Empty if
  /// it lacks them, or its artifact cannot tell them from their prepared forms.
  std::vector<ingot_named_tensor> recoverWeights(Context& context) const;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() = default;

  const Manifest& manifest() const { return manifest_; }
  const ingot_program_info& info() const { return info_; }
  /// For entry points that are not public, too.
  const ingot_entry_info& entryInfo(size_t index) const { return entries_[index]; }
  const Source& source() const { return source_; }
  void requireIntact() const {
    if (source_.file != nullptr) source_.file->requireIntact();
  }
  /// Whether `withWeights` made it.
  bool wasGivenWeights() const { return wasGivenWeights_; }
  bool wasGivenState(size_t index) const { return givenStates_[index] != nullptr; }
  /// Whether it came with this program's weights, and not with the other's.
  bool hasOwnState(size_t index, const Program& other) const {
    return wasGivenState(index) && givenStates_[index] != other.givenStates_[index];
  }
  /// What a state holds in a new context, and after a reset. Null stands for zeros.
  const std::byte* startingValue(size_t state) const { return valueOf(state, manifest_.states); }
  const std::byte* firstValue(size_t state) const {
    return valueOf(state, manifest_.firstStates.empty() ? manifest_.states : manifest_.firstStates);
  }
  bool isGenerator(size_t state) const;
  /// Null for a CPU program. Otherwise weights have addresses on the GPU, and `kernel` is null.
  const cuda::Loaded* onDevice() const { return onDevice_.get(); }
  /// Only a preparation writes to it.
  std::byte* weight(size_t index) const { return weights_[index]; }
  size_t scratchBytes() const { return scratchBytes_; }
  abi::Kernel kernel(size_t index) const { return kernels_[index]; }
  const std::byte* bytesOf(const format::Data& data) const {
    return source_.bytes.data() + manifest_.header.weightsOffset + data.offset;
  }

 private:
  void loadCode();
  void loadOnDevice();
  void placePreparedWeights();
  void shareWeightsWith(const Program& other);
  void takeStates(std::span<const ingot_named_tensor> weights, Context& context);
  const std::byte* valueOf(size_t state, std::span<const format::Data> table) const;
  void describePorts();
  void describeEntries();
  void describeNotes();

  Source source_;
  Manifest manifest_;
  Memory code_;
  std::vector<abi::Kernel> kernels_;
  size_t scratchBytes_ = 0;
  /// For each prepared weight, the block that it lies in. Programs with equal weights share blocks.
  std::vector<std::shared_ptr<const Memory>> prepared_;
  bool wasGivenWeights_ = false;
  /// One for each state, and null unless it came with the weights.
  std::vector<std::shared_ptr<const Memory>> givenStates_;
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
  std::vector<ingot_note> notes_;
  ingot_program_info info_{};
};

}  // namespace ingot::rt
