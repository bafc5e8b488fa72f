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
      entry_(entry),
      steps_(format::part(manifest.steps, entry.steps)),
      inputPorts_(format::part(manifest.ports, entry.inputs)),
      schedule_(schedule),
      resources_(resources),
      inputs_(entry.inputs.count),
      outputs_(entry.outputs.count),
      matmuls_(steps_.size()),
      faults_(std::ranges::count_if(steps_, [](const format::Step& step) { return step.faults.count != 0; })),
      runsUnattended_(std::ranges::none_of(steps_, [&](const format::Step& step) {
        return step.kind == Kind::HostCall || mustAwaitChecks(step);
      })) {
  if (!faults_.empty())
    deviceFaults_.reserve(std::span(faults_).size_bytes() + sizeof(uint64_t), "the results of checks");
  if (!resources.blas && std::ranges::count(steps_, Kind::LibraryCall, &format::Step::kind) > 0 && hasBlas())
    resources.blas.emplace();
  if (resources.counters.data() != nullptr) return;
  DeviceMemory counters;
  counters.reserve(abi::cuda::kCounters * sizeof(uint32_t), "the counters of blocks");
  const Handle stream = createStream();
  check(driver().cuMemsetD8Async(counters.data(), 0, counters.bytes().size(), stream.get()), "clear memory");
  wait(stream.get());
  resources.counters = std::move(counters);
}

bool Launcher::mustAwaitChecks(const format::Step& step) const {
  constexpr size_t kResult = 2;
  return step.kind == Kind::LibraryCall && !faults_.empty() && step.buffers.count > kResult &&
         schedule_.outlivesCall(step.buffers.first + kResult);
}

void Launcher::reserve(DeviceMemory& memory, size_t bytes, const char* purpose) const {
  // An earlier call may still be using the smaller block.
  if (memory.data() != nullptr && bytes > memory.bytes().size()) {
    resources_.isCaptured ? resources_.retired.push_back(std::exchange(memory, {})) : wait(resources_.stream);
  }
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

bool Launcher::enqueue(Bindings& bindings, bool timed, abi::cuda::Notice* notice) {
  bool mustWait = notice == nullptr || timed || !runsUnattended_ ||
                  (!faults_.empty() && loaded_.failureReport() == nullptr);
  for (size_t i = 0; i < inputs_.size(); ++i) mustWait = place(inputs_[i], bindings.input(i)) || mustWait;
  for (size_t i = 0; i < outputs_.size(); ++i) mustWait = place(outputs_[i], bindings.output(i)) || mustWait;
  if (mustWait && resources_.isCaptured) {
    fail(INGOT_ERROR_ARGUMENT,
         "the stream is being captured, so all inputs and outputs must be on the GPU, and the call cannot be "
         "profiled or have control flow or kernels on the host");
  }
  reserve(resources_.arena, schedule_.arenaBytes(bindings.sizes()), "the intermediate values");
  schedule_.update(bindings, resources_.arena.bytes(), [&](const format::Buffer& buffer) {
    return (buffer.space == format::Buffer::Space::Input ? inputs_ : outputs_)[buffer.index].address();
  });

  void* stream = resources_.stream;
  for (const Port& input : inputs_) {
    if (input.isStaged) copy(input.address(), input.given, input.bytes, stream);
  }
  if (runsUnattended_ && steps_.size() > 1 && !timed && !resources_.isCaptured) {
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
  mustWait ? fetchFaults() : reportFailure(notice);
  return mustWait;
}

void Launcher::enqueueSteps(void* stream, const Sizes* timed) {
  auto* fault = reinterpret_cast<abi::cuda::Fault*>(deviceFaults_.data());
  if (fault != nullptr)
    check(driver().cuMemsetD8Async(fault, 0, deviceFaults_.bytes().size(), stream), "clear memory");
  std::vector<Handle> events;
  const auto mark = [&] {
    if (timed != nullptr)
      check(driver().cuEventRecord(events.emplace_back(createEvent(0)).get(), stream), "record an event");
  };
  mark();
  for (size_t index = 0; index < steps_.size(); ++index) {
    const format::Step& step = steps_[index];
    abi::cuda::Fault* own = step.faults.count != 0 ? fault++ : nullptr;
    if (mustAwaitChecks(step)) {
      fetchFaults();
      wait(stream);
      raiseFault();
    }
    const auto buffers = schedule_.buffers().subspan(step.buffers.first, step.buffers.count);
    const auto sizes = schedule_.sizes().subspan(step.sizeArguments.first, step.sizeArguments.count);
    if (step.kind == Kind::HostCall) {
      callHost(index);
    } else if (schedule_.tiles(index) > 0) {
      step.kind == Kind::LibraryCall ? callLibrary(index, buffers, sizes, stream)
                                     : launchKernel(index, buffers, sizes, own, stream);
    }
    mark();
  }
  if (timed == nullptr) return;
  wait(stream);
  for (size_t index = 0; index < steps_.size(); ++index) {
    float milliseconds = 0;
    check(driver().cuEventElapsedTime_v2(&milliseconds, events[index].get(), events[index + 1].get()),
          "time a step");
    schedule_.record(index, *timed, std::chrono::nanoseconds(static_cast<int64_t>(milliseconds * 1e6F)));
  }
}

void Launcher::launchKernel(size_t index, std::span<void* const> buffers, std::span<const int64_t> sizes,
                            abi::cuda::Fault* fault, void* stream) {
  const format::Step& step = steps_[index];
  const int64_t blocks = schedule_.tiles(index);
  if (blocks > INT32_MAX)
    fail(INGOT_ERROR_DEVICE, "step '%s' needs %" PRId64 " blocks, which is more than a GPU launches",
         manifest_.text(step.label), blocks);
  parameters_.clear();
  for (void* const& buffer : buffers) parameters_.push_back(&buffer);
  for (const int64_t& size : sizes) parameters_.push_back(&size);
  if (fault != nullptr) parameters_.push_back(&fault);
  // Reading the word delays a kernel's start, and made-up values in the arena do no harm.
  bool mustStop = fault != nullptr;
  for (uint32_t i = 0; i < step.buffers.count; ++i)
    mustStop = mustStop || schedule_.outlivesCall(step.buffers.first + i);
  const std::byte* failed = mustStop && !faults_.empty() ? failedWord() : nullptr;
  const std::byte* counters = resources_.counters.data();
  // The driver reads only as many as the kernel has.
  parameters_.insert(parameters_.end(), {&failed, &counters});
  launch(loaded_.function(step.kernel), static_cast<unsigned>(blocks), stream);
}

void Launcher::launch(const Function& function, unsigned blocks, void* stream) {
  check(driver().cuLaunchKernel(function.handle, blocks, 1, 1, function.threads, 1, 1, function.sharedBytes,
                                stream, const_cast<void**>(parameters_.data()), nullptr),
        "launch a kernel");
}

void Launcher::callLibrary(size_t index, std::span<void* const> buffers, std::span<const int64_t> sizes,
                           void* stream) {
  const LibraryStep step(sizes, buffers, manifest_.header.kernelAbi);
  if (resources_.blas) {
    Prepared& prepared = matmuls_[index];
    if (!std::ranges::equal(prepared.sizes, sizes))
      prepared = {{sizes.begin(), sizes.end()}, std::make_unique<Matmul>(*resources_.blas, step)};
    if (prepared.matmul->launch(step.buffers, stream)) return;
  }
  if (loaded_.function(steps_[index].kernel).threads == 0)
    fail(INGOT_ERROR_DEVICE,
         "cuBLASLt has no algorithm for one of the program's matrix products; compile it again");
  launchKernel(index, buffers.subspan(step.buffers.size()), sizes.subspan(step.kernelSizes), nullptr, stream);
}

void Launcher::reportFailure(abi::cuda::Notice* notice) {
  constexpr size_t kAtOnce = abi::cuda::kReportedOutputs;
  for (size_t first = 0; !faults_.empty() && (first == 0 || first < outputs_.size()); first += kAtOnce) {
    const Port none;
    parameters_.clear();
    for (size_t i = first; i < first + kAtOnce; ++i) {
      const Port& port = i < outputs_.size() && outputs_[i].bytes != 0 ? outputs_[i] : none;
      parameters_.insert(parameters_.end(), {&port.given, &port.bytes});
    }
    const std::byte* faults = deviceFaults_.data();
    const std::byte* failed = failedWord();
    const abi::cuda::Notice* once = first == 0 ? notice : nullptr;
    parameters_.insert(parameters_.end(), {&faults, &failed, &once});
    launch(*loaded_.failureReport(), 1, resources_.stream);
  }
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
  if (failed != faults_.end()) cuda::raiseFault(manifest_, entry_, failed - faults_.begin(), *failed);
}

void raiseFault(const Manifest& manifest, const format::Entry& entry, uint64_t ordinal,
                const abi::cuda::Fault& fault) {
  Faults faults;
  faults.report(static_cast<int64_t>(fault.check) - 1, fault.value, fault.limit);
  faults.raise(manifest, *std::ranges::find_if(format::part(manifest.steps, entry.steps),
                                               [&](const format::Step& step) {
                                                 return step.faults.count != 0 && ordinal-- == 0;
                                               }));
}

}  // namespace ingot::rt::cuda
