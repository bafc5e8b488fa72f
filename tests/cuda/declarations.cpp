// Ingot declares what it uses of NVIDIA's libraries by itself, so that it builds without them. This compiles
// only if those declarations agree with NVIDIA's headers.
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>

#include "compiler/backends/cuda/nvrtc_api.h"
#include "runtime/cuda/blas_api.h"
#include "runtime/cuda/driver_api.h"

namespace ingot::rt::cuda {
namespace {

/// Whether the two are passed alike, and point to things of one size unless ours is `void`.
template <typename Ours, typename Theirs>
constexpr bool agree() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    if constexpr (std::is_void_v<std::remove_pointer_t<Ours>>) {
      return true;
    } else {
      return agree<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
    }
  } else {
    return std::is_scalar_v<Theirs> && !std::is_floating_point_v<Theirs> && sizeof(Ours) == sizeof(Theirs);
  }
}

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool agree(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return agree<OurResult, TheirResult>() && (agree<Ours, Theirs>() && ...);
}

constexpr bool same(std::string_view a, std::string_view b) { return a == b; }

// A name that the header defines as another would find an old version of the function.
#define INGOT_SPELLING(name) #name
#define INGOT_COMPARE(name, ...)                                             \
  static_assert(agree(static_cast<std::add_pointer_t<__VA_ARGS__>>(nullptr), \
                      static_cast<decltype(&::name)>(nullptr)) &&            \
                same(#name, INGOT_SPELLING(name)));

INGOT_DRIVER_FUNCTIONS(INGOT_COMPARE)
INGOT_BLAS_FUNCTIONS(INGOT_COMPARE)
INGOT_NVRTC_FUNCTIONS(INGOT_COMPARE)

static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kPointerMemoryType == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(kPointerDeviceOrdinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kDeviceMemory == CU_MEMORYTYPE_DEVICE);
static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(kUntimedEvent == CU_EVENT_DISABLE_TIMING);
static_assert(kCaptureThisThread == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
static_assert(kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED && CU_STREAM_CAPTURE_STATUS_NONE == 0);
static_assert(kMostDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kMappedForDevice == CU_MEMHOSTALLOC_DEVICEMAP && CU_EVENT_DEFAULT == 0);

static_assert(sizeof(Heuristic) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(sizeof(Heuristic::algorithm) == sizeof(cublasLtMatmulAlgo_t) &&
              offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0);
static_assert(kAllocationFailed == CUBLAS_STATUS_ALLOC_FAILED &&
              kNotSupported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(kRealF32 == CUDA_R_32F && kRealF16 == CUDA_R_16F && kRealBf16 == CUDA_R_16BF);
static_assert(kComputeF32 == CUBLAS_COMPUTE_32F && kComputeTf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(CUBLAS_OP_N == 0 && CUBLAS_OP_T == 1);
static_assert(kTransposeA == CUBLASLT_MATMUL_DESC_TRANSA && kTransposeB == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(kEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE && kAddBias == CUBLASLT_EPILOGUE_BIAS);
static_assert(kBiasPointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(kBatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(kBatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(kMostWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(kReductionSchemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(kAlignmentOfA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);

static_assert(ingot::cuda::kCompilationFailed == NVRTC_ERROR_COMPILATION);

}  // namespace
}  // namespace ingot::rt::cuda
