#include "runtime/cuda/launcher.h"

#include <chrono>
#include <cinttypes>
#include <ingot/runtime.hpp>

#include "runtime/failure.h"

namespace ingot::rt::cuda {

using Kind = format::Step::Kind;

Launcher::Launcher(const Loaded& loaded, const Manifest& manifest, const format::Entry& entry,
                   Schedule& schedule, Resources& resources)
    : loaded_(loaded),
      manifest_(manifest),
      steps_(format::part(manifest.steps, entry.steps)),
      inputPorts_(format::part(manifest.ports, entry.inputs)),
      schedule_(schedule),
      resources_(resources),
      inputs_(entry.inputs.count),
      outputs_(entry.outputs.count),
      matmuls_(steps_.size()),
      faults_(std::ranges::count_if(steps_, [](const format::Step& step) { return step.faults.count != 0; })),
      canReplay_(steps_.size() > 1 && std::ranges::none_of(steps_, [&](const format::Step& step) {
                   return step.kind == Kind::HostCall || mustAwaitChecks(step);
                 })) {
  if (!faults_.empty())
    deviceFaults_.reserve(std::span(faults_).size_bytes() + sizeof(uint64_t), "the results of checks");
  if (!resources.blas && std::ranges::count(steps_, Kind::LibraryCall, &format::Step::kind) > 0)
    resources.blas.emplace();
}

bool Launcher::mustAwaitChecks(const format::Step& step) const {
  constexpr size_t kResult = 2;
  return step.kind == Kind::LibraryCall && !faults_.empty() && step.buffers.count > kResult &&
         schedule_.outlivesCall(step.buffers.first + kResult);
}

void Launcher::reserve(DeviceMemory& memory, size_t bytes, const char* purpose) const {
  // An earlier call may still be using the smaller block.
  if (memory.data() != nullptr && bytes > memory.bytes().size()) wait(resources_.stream);
  memory.reserve(bytes, purpose);
}

/// Returns whether the tensor is on the host.
bool Launcher::place(Port& port, const ingot_tensor& tensor) {
  port.given = tensor.data;
  port.bytes = runtime::byteSize(tensor);
  const bool onDevice = port.bytes != 0 && loaded_.device().holds(tensor.data);
  port.isStaged = !onDevice || reinterpret_cast<uintptr_t>(tensor.data) % abi::cuda::kAlignment != 0;
  if (port.isStaged) reserve(port.staged, port.bytes, "an input or an output");
  return !onDevice && port.bytes != 0;
}

bool Launcher::enqueue(Bindings& bindings, bool timed) {
  bool mustWait = !faults_.empty();
  for (size_t i = 0; i < inputs_.size(); ++i) mustWait = place(inputs_[i], bindings.input(i)) || mustWait;
  for (size_t i = 0; i < outputs_.size(); ++i) mustWait = place(outputs_[i], bindings.output(i)) || mustWait;
  reserve(resources_.arena, schedule_.arenaBytes(bindings.sizes()), "the intermediate values");
  schedule_.update(bindings, resources_.arena.bytes(), [&](const format::Buffer& buffer) {
    return (buffer.space == format::Buffer::Space::Input ? inputs_ : outputs_)[buffer.index].address();
  });

  void* stream = resources_.stream;
  for (const Port& input : inputs_) {
    if (input.isStaged) copy(input.address(), input.given, input.bytes, stream);
  }
  if (canReplay_ && !timed) {
    graphs_.launch(schedule_.buffers(), schedule_.sizes(), stream,
                   [&](void* target) { enqueueSteps(target, nullptr); });
  } else {
    enqueueSteps(stream, timed ? &bindings.sizes() : nullptr);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].isStaged && (inputPorts_[i].flags & format::Port::kWritten) != 0)
      copy(inputs_[i].given, inputs_[i].address(), inputs_[i].bytes, stream);
  }
  for (const Port& output : outputs_) {
    if (output.isStaged) copy(output.given, output.address(), output.bytes, stream);
  }
  fetchFaults();
  return mustWait;
}

void Launcher::enqueueSteps(void* stream, const Sizes* timed) {
  auto* fault = reinterpret_cast<abi::cuda::Fault*>(deviceFaults_.data());
  if (fault != nullptr)
    check(driver().cuMemsetD8Async(fault, 0, deviceFaults_.bytes().size(), stream), "clear memory");
  if (timed != nullptr) wait(stream);
  for (size_t index = 0; index < steps_.size(); ++index) {
    const auto start = std::chrono::steady_clock::now();
    const format::Step& step = steps_[index];
    abi::cuda::Fault* own = step.faults.count != 0 ? fault++ : nullptr;
    if (mustAwaitChecks(step)) {
      fetchFaults();
      wait(stream);
      raiseFault();
    }
    if (step.kind == Kind::HostCall) {
      callHost(index);
    } else if (schedule_.tiles(index) > 0) {
      step.kind == Kind::LibraryCall ? callLibrary(index, stream) : launchKernel(index, own, stream);
    }
    if (timed == nullptr) continue;
    wait(stream);
    schedule_.record(index, *timed, std::chrono::steady_clock::now() - start);
  }
}

void Launcher::launchKernel(size_t index, abi::cuda::Fault* fault, void* stream) {
  const format::Step& step = steps_[index];
  const int64_t blocks = schedule_.tiles(index);
  if (blocks > INT32_MAX)
    fail(INGOT_ERROR_DEVICE, "step '%s' needs %" PRId64 " blocks, which is more than a GPU launches",
         manifest_.text(step.label), blocks);
  parameters_.clear();
  for (void* const& buffer : schedule_.buffers().subspan(step.buffers.first, step.buffers.count))
    parameters_.push_back(&buffer);
  for (const int64_t& size : schedule_.sizes().subspan(step.sizeArguments.first, step.sizeArguments.count))
    parameters_.push_back(&size);
  if (fault != nullptr) parameters_.push_back(&fault);
  const std::byte* failed =
      faults_.empty() ? nullptr : deviceFaults_.data() + std::span(faults_).size_bytes();
  if (manifest_.header.kernelAbi >= 2) parameters_.push_back(&failed);
  const Function& function = loaded_.function(step.kernel);
  check(driver().cuLaunchKernel(function.handle, static_cast<unsigned>(blocks), 1, 1, function.threads, 1, 1,
                                0, stream, const_cast<void**>(parameters_.data()), nullptr),
        "launch a kernel");
}

void Launcher::callLibrary(size_t index, void* stream) {
  const format::Step& step = steps_[index];
  const auto buffers = schedule_.buffers().subspan(step.buffers.first, step.buffers.count);
  const auto sizes = schedule_.sizes().subspan(step.sizeArguments.first, step.sizeArguments.count);
  std::unique_ptr<Matmul>& matmul = matmuls_[index];
  if (!matmul || !matmul->hasSizes(sizes))
    matmul = std::make_unique<Matmul>(*resources_.blas, sizes, buffers);
  matmul->launch(buffers, stream);
}

void Launcher::callHost(size_t index) {
  HostCall& call = schedule_.hostCall(index);
  const auto buffers = schedule_.buffers().subspan(steps_[index].buffers.first, steps_[index].buffers.count);
  const std::vector<size_t> bytes = call.bufferBytes();
  const size_t inputs = buffers.size() - manifest_.hostCalls[steps_[index].kernel].outputs.count;
  std::vector<Memory> copies;
  std::vector<void*> addresses;
  for (const size_t size : bytes) addresses.push_back(copies.emplace_back(Memory::allocate(size)).data());
  for (size_t i = 0; i < inputs; ++i) copy(addresses[i], buffers[i], bytes[i], resources_.stream);
  fetchFaults();
  wait(resources_.stream);
  // The application's kernel must not see what followed from a failed check.
  raiseFault();
  call.run(addresses.data());
  for (size_t i = inputs; i < buffers.size(); ++i)
    copy(buffers[i], addresses[i], bytes[i], resources_.stream);
  wait(resources_.stream);
}

void Launcher::fetchFaults() {
  copy(faults_.data(), deviceFaults_.data(), std::span(faults_).size_bytes(), resources_.stream);
}

void Launcher::raiseFault() const {
  const auto failed =
      std::ranges::find_if(faults_, [](const abi::cuda::Fault& fault) { return fault.check != 0; });
  if (failed == faults_.end()) return;
  auto earlier = failed - faults_.begin();
  Faults faults;
  faults.report(static_cast<int64_t>(failed->check) - 1, failed->value, failed->limit);
  faults.raise(manifest_, *std::ranges::find_if(steps_, [&](const format::Step& step) {
                 return step.faults.count != 0 && earlier-- == 0;
               }));
}

}  // namespace ingot::rt::cuda
