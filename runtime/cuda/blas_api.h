// The part of <cublasLt.h> that the runtime uses. tests/cuda/declarations.cpp compares it with that header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/cuda/function_table.h"

#define INGOT_BLAS_FUNCTIONS(X)                                                                             \
  X(cublasLtCreate, int(void**))                                                                            \
  X(cublasLtDestroy, int(void*))                                                                            \
  X(cublasLtGetStatusString, const char*(int))                                                              \
  X(cublasLtMatmulDescCreate, int(void**, int, int))                                                        \
  X(cublasLtMatmulDescDestroy, int(void*))                                                                  \
  X(cublasLtMatmulDescSetAttribute, int(void*, int, const void*, size_t))                                   \
  X(cublasLtMatrixLayoutCreate, int(void**, int, uint64_t, uint64_t, int64_t))                              \
  X(cublasLtMatrixLayoutDestroy, int(void*))                                                                \
  X(cublasLtMatrixLayoutSetAttribute, int(void*, int, const void*, size_t))                                 \
  X(cublasLtMatmulPreferenceCreate, int(void**))                                                            \
  X(cublasLtMatmulPreferenceDestroy, int(void*))                                                            \
  X(cublasLtMatmulPreferenceSetAttribute, int(void*, int, const void*, size_t))                             \
  X(cublasLtMatmulAlgoGetHeuristic, int(void*, void*, void*, void*, void*, void*, void*, int, void*, int*)) \
  X(cublasLtMatmul, int(void*, void*, const void*, const void*, void*, const void*, void*, const void*,     \
                        const void*, void*, void*, void*, const void*, void*, size_t, void*))

namespace ingot::rt::cuda {

struct Blas {
  INGOT_FUNCTION_TABLE(INGOT_BLAS_FUNCTIONS)
};

struct Heuristic {
  std::array<uint64_t, 8> algorithm;
  size_t workspaceBytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

inline constexpr int kAllocationFailed = 3;
inline constexpr int kNotSupported = 15;
inline constexpr int kRealF32 = 0;
inline constexpr int kRealF16 = 2;
inline constexpr int kRealBf16 = 14;
inline constexpr int kComputeF32 = 68;
inline constexpr int kComputeTf32 = 77;
inline constexpr int kTransposeA = 3;
inline constexpr int kTransposeB = 4;
inline constexpr int kEpilogue = 7;
inline constexpr int kBiasPointer = 8;
inline constexpr uint32_t kAddBias = 4;
inline constexpr int kBatchCount = 5;
inline constexpr int kBatchStride = 6;
inline constexpr int kMostWorkspace = 1;
inline constexpr int kReductionSchemes = 3;
inline constexpr uint32_t kReduceInComputeType = 2;
/// Those of B, C and D follow.
inline constexpr int kAlignmentOfA = 5;

}  // namespace ingot::rt::cuda
