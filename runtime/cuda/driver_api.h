// The part of <cuda.h> that the runtime uses. tests/cuda/declarations.cpp compares it with that header.
#pragma once

#include <cstddef>

#include "runtime/cuda/function_table.h"

// Handles and device addresses are all `void*` here.
#define INGOT_DRIVER_FUNCTIONS(X)                                        \
  X(cuInit, int(unsigned))                                               \
  X(cuGetErrorString, int(int, const char**))                            \
  X(cuDriverGetVersion, int(int*))                                       \
  X(cuDeviceGet, int(int*, int))                                         \
  X(cuDeviceGetAttribute, int(int*, int, int))                           \
  X(cuDevicePrimaryCtxRetain, int(void**, int))                          \
  X(cuDevicePrimaryCtxRelease_v2, int(int))                              \
  X(cuCtxGetDevice, int(int*))                                           \
  X(cuCtxPushCurrent_v2, int(void*))                                     \
  X(cuCtxPopCurrent_v2, int(void**))                                     \
  X(cuModuleLoadData, int(void**, const void*))                          \
  X(cuModuleUnload, int(void*))                                          \
  X(cuModuleGetFunction, int(void**, void*, const char*))                \
  X(cuFuncSetAttribute, int(void*, int, int))                            \
  X(cuMemHostAlloc, int(void**, size_t, unsigned))                       \
  X(cuMemFreeHost, int(void*))                                           \
  X(cuMemAlloc_v2, int(void**, size_t))                                  \
  X(cuMemFree_v2, int(void*))                                            \
  X(cuMemcpyAsync, int(void*, const void*, size_t, void*))               \
  X(cuMemsetD8Async, int(void*, unsigned char, size_t, void*))           \
  X(cuPointerGetAttributes, int(unsigned, int*, void**, const void*))    \
  X(cuStreamCreate, int(void**, unsigned))                               \
  X(cuStreamDestroy_v2, int(void*))                                      \
  X(cuStreamSynchronize, int(void*))                                     \
  X(cuStreamWaitEvent, int(void*, void*, unsigned))                      \
  X(cuStreamIsCapturing, int(void*, int*))                               \
  X(cuThreadExchangeStreamCaptureMode, int(int*))                        \
  X(cuStreamBeginCapture_v2, int(void*, int))                            \
  X(cuStreamEndCapture, int(void*, void**))                              \
  X(cuEventCreate, int(void**, unsigned))                                \
  X(cuEventDestroy_v2, int(void*))                                       \
  X(cuEventRecord, int(void*, void*))                                    \
  X(cuEventSynchronize, int(void*))                                      \
  X(cuEventElapsedTime_v2, int(void*, void*, void*))                     \
  X(cuGraphInstantiateWithFlags, int(void**, void*, unsigned long long)) \
  X(cuGraphLaunch, int(void*, void*))                                    \
  X(cuGraphDestroy, int(void*))                                          \
  X(cuGraphExecDestroy, int(void*))                                      \
  X(cuLaunchKernel,                                                      \
    int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**))

namespace ingot::rt::cuda {

struct Driver {
  INGOT_FUNCTION_TABLE(INGOT_DRIVER_FUNCTIONS)
};

inline constexpr int kOutOfMemory = 2;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerDeviceOrdinal = 9;
inline constexpr unsigned kDeviceMemory = 2;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr int kCaptureThisThread = 1;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr int kMostDynamicShared = 8;
inline constexpr unsigned kMappedForDevice = 2;

}  // namespace ingot::rt::cuda
