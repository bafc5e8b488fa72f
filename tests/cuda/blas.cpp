// Stands in for libcublasLt.so.13, for the column-major products that Ingot asks for. The setting ALGORITHMS
// says how many it has for each.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "tests/cuda/gpu.h"
#include "tests/cuda/settings.h"

using namespace ingot::emulation;

namespace {

struct Layout {
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batch = 1;
  int64_t batchStride = 0;

  int64_t elementBytes() const { return type == CUDA_R_32F ? 4 : 2; }
  int64_t bytes() const {
    return (((batch - 1) * batchStride) + ((columns - 1) * leading) + rows) * elementBytes();
  }
  bool operator==(const Layout&) const = default;
};

struct Operation {
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  std::array<int32_t, 2> transposes = {CUBLAS_OP_N, CUBLAS_OP_N};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

/// An algorithm is the preference that it was chosen for.
struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

template <typename Object, typename Handle>
Object& behind(Handle handle) {
  return *reinterpret_cast<Object*>(handle);
}

template <typename Handle, typename Object>
cublasStatus_t make(Handle* handle, const Object& object) {
  *handle = reinterpret_cast<Handle>(new Object(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object, typename Handle>
cublasStatus_t destroy(Handle handle) {
  delete &behind<Object>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Value>
cublasStatus_t assign(Value& member, const void* value, size_t bytes) {
  require(bytes == sizeof member, "an attribute has the wrong size");
  std::memcpy(&member, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

float read(const void* data, cudaDataType type, int64_t index) {
  if (type == CUDA_R_32F) return static_cast<const float*>(data)[index];
  return type == CUDA_R_16F ? __half2float(static_cast<const __half*>(data)[index])
                            : __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
}

void write(void* data, cudaDataType type, int64_t index, float value) {
  if (type == CUDA_R_32F) static_cast<float*>(data)[index] = value;
  if (type == CUDA_R_16F) static_cast<__half*>(data)[index] = __float2half(value);
  if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(data)[index] = __float2bfloat16(value);
}

/// A, B, C and D.
struct Problem {
  Operation operation;
  std::array<Layout, 4> layouts;

  Problem(cublasLtMatmulDesc_t description, const std::array<cublasLtMatrixLayout_t, 4>& handles)
      : operation(behind<Operation>(description)) {
    for (size_t i = 0; i < 4; ++i) layouts[i] = behind<Layout>(handles[i]);
    const auto& [a, b, c, d] = layouts;
    for (const Layout& layout : layouts) {
      require(layout.rows > 0 && layout.columns > 0 && layout.leading >= layout.rows,
              "a leading dimension must cover a column");
      require(layout.batch == d.batch && layout.batch > 0 && layout.batchStride >= 0,
              "the batches must agree");
    }
    require(extent(0, false) == d.rows && extent(1, true) == d.columns &&
                extent(0, true) == extent(1, false) && c == d,
            "the matrices' sizes must agree");
    require(a.type == b.type && (d.type == a.type || d.type == CUDA_R_32F), "these types are not supported");
    require(operation.compute == CUBLAS_COMPUTE_32F ||
                (operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type == CUDA_R_32F),
            "this compute type is not supported");
    require(operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
                (operation.epilogue == CUBLASLT_EPILOGUE_BIAS && operation.bias != nullptr),
            "this epilogue is not emulated");
  }

  /// Of operand A or B, once transposed.
  int64_t extent(size_t operand, bool ofColumns) const {
    return ofColumns == (operation.transposes[operand] == CUBLAS_OP_N) ? layouts[operand].columns
                                                                       : layouts[operand].rows;
  }

  /// Densely and column-major.
  std::vector<float> operand(size_t which, const void* data, int64_t matrix) const {
    const Layout& layout = layouts[which];
    const bool plain = operation.transposes[which] == CUBLAS_OP_N;
    const uint32_t kept = operation.compute == CUBLAS_COMPUTE_32F ? ~0U : ~0x1fffU;
    std::vector<float> values;
    for (int64_t column = 0; column < extent(which, true); ++column) {
      for (int64_t row = 0; row < extent(which, false); ++row) {
        const int64_t index = (matrix * layout.batchStride) +
                              (plain ? (column * layout.leading) + row : (row * layout.leading) + column);
        values.push_back(
            std::bit_cast<float>(std::bit_cast<uint32_t>(read(data, layout.type, index)) & kept));
      }
    }
    return values;
  }

  void compute(const std::array<const void*, 4>& data, float alpha, float beta) const {
    for (size_t i = 0; i < 4; ++i)
      require(isOnDevice(data[i], layouts[i].bytes()), "a matrix must lie within a block of the device");
    const Layout& d = layouts[3];
    const bool hasBias = operation.epilogue == CUBLASLT_EPILOGUE_BIAS;
    require(!hasBias || isOnDevice(operation.bias, d.rows * d.elementBytes()),
            "a bias must lie within a block of the device");
    const int64_t depth = extent(0, true);
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      const std::vector<float> a = operand(0, data[0], matrix);
      const std::vector<float> b = operand(1, data[1], matrix);
      for (int64_t column = 0; column < d.columns; ++column) {
        std::vector<float> sums(d.rows);
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t row = 0; row < d.rows; ++row)
            sums[row] += a[(k * d.rows) + row] * b[(column * depth) + k];
        }
        for (int64_t row = 0; row < d.rows; ++row) {
          const int64_t index = (matrix * d.batchStride) + (column * d.leading) + row;
          const float added = (beta != 0 ? beta * read(data[2], d.type, index) : 0) +
                              (hasBias ? read(operation.bias, d.type, row) : 0);
          write(const_cast<void*>(data[3]), d.type, index, (alpha * sums[row]) + added);
        }
      }
    }
  }
};

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const Call call;
  return make(handle, 0);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const Call call;
  return destroy<int>(handle);
}

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  require(scale == CUDA_R_32F, "an f32 product takes f32 factors");
  return make(description, Operation{.compute = compute});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy<Operation>(description);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  auto& operation = behind<Operation>(description);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.transposes[0], value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.transposes[1], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
    default: violation("this attribute of a product is not emulated");
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  require(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF, "this type is not emulated");
  return make(layout, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(behind<Layout>(layout).batch, value, bytes);
  require(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
          "this attribute of a layout is not emulated");
  return assign(behind<Layout>(layout).batchStride, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return make(preference, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& preference = behind<Preference>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(preference.workspaceBytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(preference.schemes, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(preference.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(preference.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(preference.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(preference.alignments[3], value, bytes);
    default: violation("this preference is not emulated");
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t handle, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  const Call call;
  const Problem checked(description, {a, b, c, d});
  require(wanted > 0, "at least one algorithm must be asked for");
  const auto& preference = behind<Preference>(handle);
  *found = std::min(wanted, std::stoi(setting("ALGORITHMS", "3")));
  for (int i = 0; i < *found; ++i) {
    results[i] = {.workspaceSize = preference.workspaceBytes, .state = CUBLAS_STATUS_SUCCESS};
    std::memcpy(&results[i].algo, &preference, sizeof preference);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t aLayout, const void* b,
                              cublasLtMatrixLayout_t bLayout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t cLayout, void* d, cublasLtMatrixLayout_t dLayout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspaceBytes,
                              cudaStream_t stream) {
  const Call call;
  const Problem problem(description, {aLayout, bLayout, cLayout, dLayout});
  const std::array<const void*, 4> data = {a, b, c, d};
  const auto& chosen = behind<const Preference>(algorithm);
  for (size_t i = 0; i < 4; ++i) {
    const Layout& layout = problem.layouts[i];
    const auto steps = static_cast<uintptr_t>((layout.leading | layout.batchStride) * layout.elementBytes());
    require((reinterpret_cast<uintptr_t>(data[i]) | steps) % chosen.alignments[i] == 0,
            "a matrix is less aligned than was promised");
  }
  require(d != a && d != b, "a result cannot be an operand");
  require(workspaceBytes >= chosen.workspaceBytes && isOnDevice(workspace, workspaceBytes) &&
              reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
          "the workspace must be the device's, large enough, and aligned to 256");
  require(!isOnDevice(alpha, 1) && !isOnDevice(beta, 1), "the factors must be on the host");
  count("matmuls");
  streamOf(stream).queued.emplace_back(
      [problem, data, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
        problem.compute(data, scale, kept);
      });
  return CUBLAS_STATUS_SUCCESS;
}
