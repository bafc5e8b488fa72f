// The part of <nvrtc.h> that Ingot uses. tests/cuda/declarations.cpp compares it with that header.
#pragma once

#include <cstddef>

#include "runtime/cuda/function_table.h"

#define INGOT_NVRTC_FUNCTIONS(X)                                                                            \
  X(nvrtcVersion, int(int*, int*))                                                                          \
  X(nvrtcGetErrorString, const char*(int))                                                                  \
  X(nvrtcGetNumSupportedArchs, int(int*))                                                                   \
  X(nvrtcGetSupportedArchs, int(int*))                                                                      \
  X(nvrtcCreateProgram, int(void**, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, int(void**))                                                                       \
  X(nvrtcCompileProgram, int(void*, int, const char* const*))                                               \
  X(nvrtcGetProgramLogSize, int(void*, size_t*))                                                            \
  X(nvrtcGetProgramLog, int(void*, char*))                                                                  \
  X(nvrtcGetCUBINSize, int(void*, size_t*))                                                                 \
  X(nvrtcGetCUBIN, int(void*, char*))                                                                       \
  X(nvrtcGetPTXSize, int(void*, size_t*))                                                                   \
  X(nvrtcGetPTX, int(void*, char*))

namespace ingot::cuda {

struct Nvrtc {
  INGOT_FUNCTION_TABLE(INGOT_NVRTC_FUNCTIONS)
};

inline constexpr int kCompilationFailed = 6;

}  // namespace ingot::cuda
