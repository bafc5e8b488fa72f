#include "runtime/bindings.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "runtime/cuda/device.h"
#include "runtime/failure.h"
#include "runtime/strided.h"

namespace ingot::rt {
namespace {

using Ports = std::span<const ingot_port_info* const>;

size_t findPort(Ports ports, const char* kind, const char* name) {
  if (name == nullptr) fail(INGOT_ERROR_ARGUMENT, "the %s's name is null", kind);
  for (size_t index = 0; index < ports.size(); ++index) {
    if (std::strcmp(ports[index]->name, name) == 0) return index;
  }
  std::string known;
  for (const ingot_port_info* port : ports) known.append(known.empty() ? "" : ", ").append(port->name);
  fail(INGOT_ERROR_ARGUMENT, "there is no %s named '%s'; the %ss are: %s", kind, name, kind,
       known.empty() ? "(none)" : known.c_str());
}

void checkIndex(const char* kind, size_t index, size_t count) {
  if (index >= count)
    fail(INGOT_ERROR_ARGUMENT, "there is no %s %zu; the entry point has %zu", kind, index, count);
}

bool isAligned(const void* data, ingot_dtype dtype) {
  return (reinterpret_cast<uintptr_t>(data) & (ingot_dtype_size(dtype) - 1)) == 0;
}

[[noreturn]] void refuseRank(const ingot_port_info& port, size_t rank) {
  std::string shape;
  for (size_t i = 0; i < port.rank; ++i) shape.append(i == 0 ? "" : ", ").append(port.size_formulas[i]);
  fail(INGOT_ERROR_ARGUMENT, "input '%s' has rank %zu, but must have rank %zu: %s[%s]", port.name, rank,
       port.rank, ingot_dtype_name(port.dtype), shape.c_str());
}

void checkType(const ingot_port_info& port, const ingot_tensor& tensor) {
  if (tensor.dtype != port.dtype) {
    const char* given = ingot_dtype_name(tensor.dtype);
    fail(INGOT_ERROR_ARGUMENT, "input '%s' has dtype %s, but must have dtype %s", port.name,
         given != nullptr ? given : "(unknown)", ingot_dtype_name(port.dtype));
  }
  if (tensor.rank != port.rank) refuseRank(port, tensor.rank);
  if (tensor.rank != 0 && tensor.sizes == nullptr) {
    fail(INGOT_ERROR_ARGUMENT, "the sizes of input '%s' are null", port.name);
  }
}

size_t byteSize(const char* kind, const ingot_port_info& port, std::span<const int64_t> sizes) {
  auto bytes = static_cast<int64_t>(ingot_dtype_size(port.dtype));
  for (const int64_t size : sizes) {
    if (size < 0)
      fail(INGOT_ERROR_ARGUMENT, "the inputs' sizes give %s '%s' a negative size", kind, port.name);
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      fail(INGOT_ERROR_ARGUMENT, "%s '%s' is too large: its size in bytes overflows 64 bits", kind,
           port.name);
    }
  }
  return static_cast<size_t>(bytes);
}

}  // namespace

Bindings::Bindings(const Manifest& manifest, const format::Entry& entry, const ingot_entry_info& info,
                   const cuda::Device* device)
    : manifest_(manifest),
      entry_(entry),
      info_(info),
      device_(device),
      sizes_(manifest, entry),
      inputs_(info.input_count),
      outputs_(info.output_count) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].sizes.resize(info.outputs[i]->rank);
    outputs_[i].dependsOnData = info.outputs[i]->depends_on_data != 0;
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if ((format::part(manifest.ports, entry.inputs)[i].flags & format::Port::kNumber) != 0)
      numbers_.push_back(i);
  }
  extents_.reserve(inputs_.size() + outputs_.size() + 1);
}

size_t Bindings::inputIndex(const char* name) const {
  return findPort({info_.inputs, inputs_.size()}, "input", name);
}

size_t Bindings::outputIndex(const char* name) const {
  return findPort({info_.outputs, outputs_.size()}, "output", name);
}

void Bindings::bindInput(size_t index, const ingot_tensor& tensor, const int64_t* strides) {
  checkIndex("input", index, inputs_.size());
  Input& input = inputs_[index];
  const bool wasSolved = std::exchange(solved_, false);
  const bool wasPlaced = std::exchange(placed_, false);
  input.bound = false;
  checkType(*info_.inputs[index], tensor);
  const bool wasStaged = input.isStaged;
  input.isStaged =
      !isAligned(tensor.data, tensor.dtype) || (strides != nullptr && !isRowMajor(tensor, strides));
  stagedCount_ = stagedCount_ + (input.isStaged ? 1 : 0) - (wasStaged ? 1 : 0);
  input.strides.assign(strides, input.isStaged && strides != nullptr ? strides + tensor.rank : strides);
  if (!input.strides.empty() && reachOverflows(tensor, strides))
    fail(INGOT_ERROR_ARGUMENT, "the strides of input '%s' overflow 64 bits", info_.inputs[index]->name);
  if (!input.strides.empty() && info_.inputs[index]->written != 0 && mayOverlapItself(tensor, strides)) {
    fail(INGOT_ERROR_ARGUMENT, "input '%s' is written by the call, but its elements may share memory",
         info_.inputs[index]->name);
  }
  if (device_ != nullptr) checkReadable(index, tensor.data);

  const std::span<int64_t> sizes = sizes_.input(index);
  bool sameSizes = true;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (std::exchange(sizes[i], tensor.sizes[i]) != tensor.sizes[i]) sameSizes = false;
  }
  solved_ = wasSolved && sameSizes;
  placed_ = wasPlaced && sameSizes && input.data == tensor.data && !input.isStaged && !wasStaged;
  input.data = tensor.data;
  input.bound = true;
}

/// The host reads numbers, and makes the dense copies.
void Bindings::checkReadable(size_t index, const void* data) const {
  const bool isNumber = std::ranges::count(numbers_, index) > 0;
  if (!isNumber && !inputs_[index].isStaged) return;
  const cuda::Device::Scope scope(*device_);
  if (!device_->holds(data)) return;
  fail(INGOT_ERROR_ARGUMENT, "input '%s' is on the GPU, but %s", info_.inputs[index]->name,
       isNumber ? "is a number, which must be on the host"
                : "is not row-major and aligned to its element size");
}

void Bindings::unbindInput(size_t index) {
  checkIndex("input", index, inputs_.size());
  inputs_[index].bound = solved_ = placed_ = false;
}

void Bindings::bindOutput(size_t index, const ingot_tensor& tensor, const int64_t* strides) {
  checkIndex("output", index, outputs_.size());
  const ingot_port_info& port = *info_.outputs[index];
  if (tensor.dtype != port.dtype || (strides != nullptr && !isRowMajor(tensor, strides)))
    fail(INGOT_ERROR_ARGUMENT, "output '%s' must be row-major and have dtype %s", port.name,
         ingot_dtype_name(port.dtype));
  bindOutput(index, tensor.data, byteSize("output", port, {tensor.sizes, tensor.rank}));
}

void Bindings::bindOutput(size_t index, void* data, size_t capacity) {
  checkIndex("output", index, outputs_.size());
  Output& output = outputs_[index];
  if (output.given == data && output.capacity == capacity) return;
  placed_ = false;
  // Likewise a refused buffer must not leave the earlier one bound.
  output.given = nullptr;
  const ingot_port_info& port = *info_.outputs[index];
  if (!isAligned(data, port.dtype)) {
    fail(INGOT_ERROR_ARGUMENT, "the data of output '%s' is not aligned to %zu bytes", port.name,
         ingot_dtype_size(port.dtype));
  }
  output.given = data;
  output.capacity = capacity;
}

ingot_tensor Bindings::output(size_t index) {
  checkIndex("output", index, outputs_.size());
  // After a call, a number may have changed or be gone, and an output that depends on data must still be
  // seen.
  if (!numbers_.empty() && !outputs_[index].dependsOnData) readNumbers();
  if (!solved_) solve();
  const Output& output = outputs_[index];
  const bool exists = output.given != nullptr ||
                      (output.owned.size() >= output.bytes && std::ranges::count(output.sizes, -1) == 0);
  return {.data = exists ? outputData(index) : nullptr,
          .dtype = info_.outputs[index]->dtype,
          .rank = output.sizes.size(),
          .sizes = output.sizes.data()};
}

ingot_tensor Bindings::input(size_t index) {
  return {.data = inputData(index),
          .dtype = info_.inputs[index]->dtype,
          .rank = info_.inputs[index]->rank,
          .sizes = sizes_.input(index).data()};
}

void Bindings::readNumbers() {
  for (const size_t index : numbers_) {
    if (!inputs_[index].bound || inputs_[index].data == nullptr) continue;
    int64_t value = 0;
    std::memcpy(&value, inputs_[index].data, sizeof value);
    if (std::exchange(sizes_.number(index), value) != value) solved_ = placed_ = false;
  }
}

void Bindings::copyStaged(bool inward) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& given = inputs_[i];
    if (!given.isStaged || given.bytes == 0 || (!inward && info_.inputs[i]->written == 0)) continue;
    copyStrided(input(i), given.data, given.strides, inward);
  }
}

void Bindings::checkCapacity(size_t index) const {
  const Output& output = outputs_[index];
  if (output.given == nullptr || output.capacity >= output.bytes) return;
  fail(INGOT_ERROR_ARGUMENT, "output '%s' needs %zu bytes, but its buffer holds %zu",
       info_.outputs[index]->name, output.bytes, output.capacity);
}

std::span<std::byte> Bindings::settleOutput(size_t index, const ingot_tensor& like,
                                            std::span<const std::byte> state) {
  Output& output = outputs_[index];
  if (like.dtype != info_.outputs[index]->dtype || like.rank != output.sizes.size())
    fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: a part gives output '%s' another type",
         info_.outputs[index]->name);
  std::copy_n(like.sizes, like.rank, output.sizes.begin());
  output.bytes = byteSize("output", *info_.outputs[index], output.sizes);
  checkCapacity(index);
  if (output.dependsOnData) checkOverlap(state);
  if (output.given == nullptr) output.owned.fit(output.bytes);
  return {static_cast<std::byte*>(outputData(index)), output.bytes};
}

void Bindings::solve() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].bound) fail(INGOT_ERROR_ARGUMENT, "input '%s' is missing", info_.inputs[i]->name);
  }
  ++sizesVersion_;
  sizes_.solve();
  for (size_t i = 0; i < inputs_.size(); ++i)
    inputs_[i].bytes = byteSize("input", *info_.inputs[i], sizes_.input(i));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const format::Port& port = format::part(manifest_.ports, entry_.outputs)[i];
    std::ranges::transform(format::part(manifest_.dimensions, port.dimensions), outputs_[i].sizes.begin(),
                           [&](const format::Dimension& dimension) { return sizes_[dimension.value]; });
    outputs_[i].bytes =
        outputs_[i].dependsOnData ? 0 : byteSize("output", *info_.outputs[i], outputs_[i].sizes);
  }
  totalBytes_ = 0;
  for (const Input& input : inputs_) totalBytes_ += input.bytes;
  for (const Output& output : outputs_) totalBytes_ += output.bytes;
  solved_ = true;
}

void Bindings::releaseMemory() {
  for (Input& input : inputs_) input.staged = Memory();
  placed_ = false;
}

void Bindings::place(std::span<const std::byte> state) {
  if (!solved_) solve();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].data != nullptr || inputs_[i].bytes == 0) continue;
    fail(INGOT_ERROR_ARGUMENT, "the data of input '%s' is null", info_.inputs[i]->name);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i].dependsOnData) outputs_[i].bytes = 0;
    checkCapacity(i);
  }
  // Before an owned output grows, since an input may point into the memory that this frees.
  checkOverlap(state);
  for (Output& output : outputs_) {
    if (output.given != nullptr) continue;
    if (output.dependsOnData) {
      output.owned.reserve(0);
    } else {
      output.owned.fit(output.bytes);
    }
  }
  for (Input& input : inputs_) {
    if (input.isStaged) input.staged.reserve(input.bytes);
  }
  placed_ = true;
}

void Bindings::checkOverlap(std::span<const std::byte> state) {
  extents_.clear();
  const auto add = [&](const void* data, size_t bytes, bool written, const char* kind, const char* name) {
    const auto start = reinterpret_cast<uintptr_t>(data);
    if (bytes != 0) extents_.push_back({start, start + bytes, written, kind, name});
  };
  add(state.data(), state.size(), true, "the state of", info_.name);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& given = inputs_[i];
    const std::span<const std::byte> reach =
        given.strides.empty() || given.bytes == 0
            ? std::span<const std::byte>(static_cast<const std::byte*>(given.data), given.bytes)
            : reachOf(input(i), given.data, given.strides);
    add(reach.data(), reach.size(), info_.inputs[i]->written != 0, "input", info_.inputs[i]->name);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    add(outputData(i), output.given != nullptr ? output.bytes : output.owned.size(), true, "output",
        info_.outputs[i]->name);
  }
  std::ranges::sort(extents_, {}, &Extent::start);

  // A written extent that passes overlaps nothing, so the one that reaches furthest is the only one to test.
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents_) {
    if (furthest != nullptr && extent.start < furthest->end && (extent.written || furthest->written)) {
      const Extent& written = extent.written ? extent : *furthest;
      const Extent& other = extent.written ? *furthest : extent;
      fail(INGOT_ERROR_ARGUMENT, "%s '%s' is written by the call, but overlaps %s '%s' in memory",
           written.kind, written.name, other.kind, other.name);
    }
    if (furthest == nullptr || extent.end > furthest->end) furthest = &extent;
  }
}

}  // namespace ingot::rt
