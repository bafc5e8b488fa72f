// The emulated GPU's memory and streams, which the stand-ins for the driver and for cuBLASLt share.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <mutex>
#include <vector>

namespace ingot::emulation {

using Work = std::vector<std::function<void()>>;

}  // namespace ingot::emulation

/// Work waits here until something synchronizes, so a missing wait shows.
struct CUstream_st {  // NOLINT(readability-identifier-naming): <cuda.h> names it.
  ingot::emulation::Work queued;
  bool isCapturing = false;
};

namespace ingot::emulation {

/// Every call holds one. It requires a current context.
class Call {
 public:
  explicit Call(bool needsContext = true);

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
};

/// How many times the calling thread has pushed the context.
int& contextDepth();

/// Null if the setting MEMORY, in bytes, does not allow it. The block is filled with NaN, ends at an unmapped
/// page, and is unreadable except while queued work runs.
void* allocate(size_t bytes);
void release(void* block);
/// Whether these bytes lie within one block.
bool isOnDevice(const void* start, size_t bytes);

CUstream createStream();
void destroyStream(CUstream stream);
/// Null is the default stream.
bool exists(CUstream stream);
CUstream_st& streamOf(CUstream stream);
void synchronize(CUstream stream);

/// Counts an event for `emulatedCount`.
void count(const char* event, long long change = 1);

}  // namespace ingot::emulation

/// For tests: "kernels", "matmuls", "copies", "captures", "graphs" and "waits" so far, and the "blocks" now
/// allocated.
extern "C" long long emulatedCount(const char* event);
