#include "runtime/cuda/device.h"

#include <pthread.h>

#include <array>
#include <cstdlib>
#include <string_view>

#include "runtime/cuda/library.h"
#include "runtime/failure.h"
#include "runtime/memory.h"

namespace ingot::rt::cuda {
namespace {

/// The driver runs no code from a later major version of the toolkit.
constexpr int kOldestDriver = 13000;
/// As the driver aligns its own blocks.
constexpr size_t kTensorAlignment = 256;

bool isForked = false;

const char* describe(const Driver& api, int status) {
  const char* text = nullptr;
  return api.cuGetErrorString(status, &text) == 0 && text != nullptr ? text : "unknown error";
}

Driver start() {
  const auto api = openTable<Driver>("libcuda.so.1", "INGOT_CUDA_DRIVER", "NVIDIA's driver");
  if (const int status = api.cuInit(0); status != 0)
    fail(INGOT_ERROR_UNSUPPORTED, "the artifact is for CUDA, but the driver cannot start a GPU: %s",
         describe(api, status));
  pthread_atfork(nullptr, nullptr, [] { isForked = true; });
  int version = 0;
  if (api.cuDriverGetVersion(&version) != 0 || version < kOldestDriver) {
    fail(INGOT_ERROR_UNSUPPORTED, "the artifact needs a driver for CUDA 13, but this one is for CUDA %d.%d",
         version / 1000, version % 1000 / 10);
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = start();
  return kDriver;
}

void requireNoFork() {
  if (!isForked) return;
  fail(INGOT_ERROR_UNSUPPORTED,
       "CUDA cannot be used in a process that was forked after it was started; spawn the process instead, or "
       "fork before any model for the GPU is loaded");
}

void check(int status, const char* action) {
  if (status == 0) return;
  requireNoFork();
  fail(status == kOutOfMemory ? INGOT_ERROR_MEMORY : INGOT_ERROR_DEVICE, "CUDA failed to %s: %s", action,
       describe(driver(), status));
}

Device::Device() {
  requireNoFork();
  const Driver& api = driver();
  if (api.cuCtxGetDevice(&device_) != 0) check(api.cuDeviceGet(&device_, 0), "find a GPU");
  for (const int digit : {kCapabilityMajor, kCapabilityMinor}) {
    int value = 0;
    check(api.cuDeviceGetAttribute(&value, digit, device_), "describe the GPU");
    capability_ = (10 * capability_) + value;
  }
  check(api.cuDevicePrimaryCtxRetain(&context_, device_), "open the GPU");
}

Device::~Device() { driver().cuDevicePrimaryCtxRelease_v2(device_); }

Device::Scope::Scope(const Device& device) : pushed_(driver().cuCtxPushCurrent_v2(device.context_) == 0) {
  if (pushed_) driver().cuThreadExchangeStreamCaptureMode(&captureMode_);
}

Device::Scope::~Scope() {
  if (!pushed_) return;
  driver().cuThreadExchangeStreamCaptureMode(&captureMode_);
  void* popped = nullptr;
  driver().cuCtxPopCurrent_v2(&popped);
}

bool Device::canRun(const format::Tables& tables, const format::Variant& variant) const {
  const std::string_view name = tables.text(variant.cpu);
  const long number = std::strtol(&name.data()[name.find('_') + 1], nullptr, 10);
  // A cubin runs within its major version, and the driver compiles PTX for any later GPU.
  return number <= capability_ && (name.starts_with("compute_") || number / 10 == capability_ / 10);
}

bool Device::holds(const void* pointer) const {
  unsigned type = 0;
  int ordinal = 0;
  std::array attributes = {kPointerMemoryType, kPointerDeviceOrdinal};
  std::array<void*, 2> answers = {&type, &ordinal};
  if (pointer == nullptr) return false;
  check(driver().cuPointerGetAttributes(2, attributes.data(), answers.data(), pointer),
        "find where a tensor lies");
  if (type != kDeviceMemory) return false;
  int owner = 0;
  check(driver().cuDeviceGet(&owner, ordinal), "find a GPU");
  if (owner != device_)
    fail(INGOT_ERROR_ARGUMENT, "a tensor is on GPU %d, but the program was loaded on another", ordinal);
  return true;
}

bool runsHere(const format::Tables& tables, const format::Variant& variant) {
  try {
    return Device().canRun(tables, variant);
  } catch (const Failure&) {
    return false;
  }
}

void DeviceMemory::reserve(size_t size, const char* purpose) {
  if (block_ && size <= size_) return;
  block_.reset();
  size_ = 0;
  void* block = nullptr;
  const int status = driver().cuMemAlloc_v2(&block, std::max<size_t>(size, 1));
  if (status == kOutOfMemory)
    fail(INGOT_ERROR_MEMORY, "the GPU has no memory for %s: %zu bytes", purpose, size);
  check(status, "allocate memory");
  block_ = Handle(block, driver().cuMemFree_v2);
  size_ = size;
}

void placeTensors(std::span<const format::Data> tensors, bool (*wanted)(const format::Data&),
                  const char* purpose, DeviceMemory& memory, std::span<std::byte*> addresses) {
  size_t total = 0;
  for (const format::Data& tensor : tensors) {
    if (wanted(tensor) && __builtin_add_overflow(total, roundUp(tensor.bytes, kTensorAlignment), &total))
      fail(INGOT_ERROR_MEMORY, "the GPU has no memory for %s", purpose);
  }
  // An empty tensor at the end still has an address in the block.
  memory.reserve(std::max(total, total + 1), purpose);
  std::byte* next = memory.data();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!wanted(tensors[i])) continue;
    addresses[i] = next;
    next += roundUp(tensors[i].bytes, kTensorAlignment);
  }
}

void copy(void* to, const void* from, size_t bytes, void* stream) {
  if (bytes != 0) check(driver().cuMemcpyAsync(to, from, bytes, stream), "copy a tensor");
}

void wait(void* stream) { check(driver().cuStreamSynchronize(stream), "finish its work"); }

Handle createStream() {
  void* stream = nullptr;
  check(driver().cuStreamCreate(&stream, kNonBlockingStream), "create a stream");
  return {stream, driver().cuStreamDestroy_v2};
}

Handle createEvent(unsigned flags) {
  void* event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return {event, driver().cuEventDestroy_v2};
}

}  // namespace ingot::rt::cuda
