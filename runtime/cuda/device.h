// The driver, a GPU, and memory on it. Whatever can fail throws Failure.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime/cuda/driver_api.h"
#include "runtime/format.h"

namespace ingot::rt::cuda {

/// Opens and starts it on first use.
const Driver& driver();
/// The driver does not work in the child of a process that has started it.
void requireNoFork();
/// `action` completes "CUDA failed to".
void check(int status, const char* action);

/// Owns something of the driver's or a library's, with the function that destroys it.
using Handle = std::unique_ptr<void, int (*)(void*)>;

/// The primary context of the GPU that is current on the calling thread, or else of the first.
class Device {
 public:
  Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  /// 86 for sm_86.
  int capability() const { return capability_; }
  int ordinal() const { return device_; }
  bool canRun(const format::Tables& tables, const format::Variant& variant) const;
  /// False for the host's memory. Refuses another GPU's.
  bool holds(const void* pointer) const;

  /// Makes the device current while it lives. If that fails, so does the next call of the driver. It
  /// also lets this thread allocate and wait while the application captures a graph.
  class Scope {
   public:
    explicit Scope(const Device& device);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool pushed_;
    int captureMode_ = kCaptureRelaxed;
  };

 private:
  int device_ = 0;
  int capability_ = 0;
  void* context_ = nullptr;
};

/// Whether this machine has a driver and a GPU for the variant.
bool runsHere(const format::Tables& tables, const format::Variant& variant);

/// Like Memory. The device must be current for everything, and no work may use a block that is freed.
class DeviceMemory {
 public:
  /// Loses the contents if it has to grow. `purpose` completes "the GPU has no memory for".
  void reserve(size_t size, const char* purpose);
  std::byte* data() const { return static_cast<std::byte*>(block_.get()); }
  std::span<std::byte> bytes() const { return {data(), size_}; }

 private:
  Handle block_{nullptr, nullptr};
  size_t size_ = 0;
};

/// Gives each tensor that `wanted` accepts a place in `memory`, which it stores in `addresses`.
void placeTensors(std::span<const format::Data> tensors, bool (*wanted)(const format::Data&),
                  const char* purpose, DeviceMemory& memory, std::span<std::byte*> addresses);

/// Either side may be the host's memory or the device's.
void copy(void* to, const void* from, size_t bytes, void* stream);
void wait(void* stream);
/// It does not wait for the default stream, so it can be captured, or used while another is.
Handle createStream();
Handle createEvent(unsigned flags);

}  // namespace ingot::rt::cuda
