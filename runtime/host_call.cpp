#include "runtime/host_call.h"

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "runtime/failure.h"
#include "runtime/processor.h"

namespace ingot::rt {

using format::part;

void HostKernel::call(const char* where, std::span<const ingot_tensor> inputs,
                      std::span<const ingot_tensor> outputs) const {
  Message message;
  message.front() = '\0';
  const ingot_kernel_call arguments = {.name = name,
                                       .input_count = inputs.size(),
                                       .inputs = inputs.data(),
                                       .output_count = outputs.size(),
                                       .outputs = outputs.data(),
                                       .message = message.data(),
                                       .message_capacity = message.size()};
  try {
    // Later steps must not inherit a mode that the kernel sets.
    const DefaultFloatMode mode;
    const int status = function(&arguments, user);
    if (status == 0) return;
    message.back() = '\0';
    if (message.front() == '\0') std::snprintf(message.data(), message.size(), "it returned %d", status);
  } catch (const std::exception& error) {
    std::snprintf(message.data(), message.size(), "%s", error.what());
  } catch (...) {
    std::snprintf(message.data(), message.size(), "it threw something that is not a std::exception");
  }
  fail(INGOT_ERROR_KERNEL, "%s%s%sthe kernel %s failed: %s", *where != '\0' ? "node " : "", where,
       *where != '\0' ? ": " : "", name, message.data());
}

HostCall::HostCall(const Manifest& manifest, const format::Step& step, std::span<const HostKernel> kernels)
    : manifest_(manifest),
      kernel_(&*std::ranges::find(kernels, std::string_view(manifest.kernelName(step)),
                                  [](const HostKernel& kernel) { return std::string_view(kernel.name); })),
      label_(manifest.text(step.label)),
      inputCount_(manifest.hostCalls[step.kernel].inputs.count) {
  const format::HostCall& call = manifest.hostCalls[step.kernel];
  for (const format::Slice ports : {call.inputs, call.outputs}) {
    for (const format::Port& port : part(manifest.ports, ports)) ports_.push_back(port);
  }
  tensors_.resize(ports_.size());
}

void HostCall::requireKernel() const {
  if (kernel_->function != nullptr) return;
  fail(INGOT_ERROR_ARGUMENT,
       "the program calls the kernel %s, which is not registered; an application registers it with "
       "ingot_context_set_kernel",
       kernel_->name);
}

void HostCall::resize(const Sizes& sizes) {
  sizes_.clear();
  for (const format::Port& port : ports_) {
    for (const format::Dimension& dimension : part(manifest_.dimensions, port.dimensions)) {
      sizes_.push_back(sizes[dimension.value]);
      if (sizes_.back() < 0)
        fail(INGOT_ERROR_ARGUMENT, "the inputs' sizes give a tensor of node %s a negative size", label_);
    }
  }
}

std::vector<size_t> HostCall::bufferBytes() const {
  std::vector<size_t> all;
  const int64_t* size = sizes_.data();
  for (const format::Port& port : ports_) {
    size_t bytes = ingot_dtype_size(static_cast<ingot_dtype>(port.dtype));
    for (uint32_t i = 0; i < port.dimensions.count; ++i) bytes *= static_cast<size_t>(*size++);
    if ((port.flags & format::Port::kAbsent) == 0) all.push_back(bytes);
  }
  return all;
}

void HostCall::run(void* const* buffers) {
  const int64_t* sizes = sizes_.data();
  for (size_t i = 0; i < ports_.size(); ++i) {
    const format::Port& port = ports_[i];
    tensors_[i] = {.data = (port.flags & format::Port::kAbsent) != 0 ? nullptr : *buffers++,
                   .dtype = static_cast<ingot_dtype>(port.dtype),
                   .rank = port.dimensions.count,
                   .sizes = sizes};
    sizes += port.dimensions.count;
  }
  kernel_->call(label_, std::span(tensors_).first(inputCount_), std::span(tensors_).subspan(inputCount_));
}

}  // namespace ingot::rt
