// The library is column-major, so it computes the transpose: its A is the right operand and its B the left.
#include "runtime/cuda/matmul.h"

#include <bit>

#include "runtime/cuda/library.h"
#include "runtime/failure.h"

namespace ingot::rt::cuda {
namespace {

using Matrix = abi::cuda::Matrix<int64_t>;

/// What NVIDIA recommends for sm_90.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20U;
constexpr int kMostAlgorithms = 8;

void checkBlas(int status) {
  if (status == 0) return;
  fail(status == kAllocationFailed ? INGOT_ERROR_MEMORY : INGOT_ERROR_DEVICE, "cuBLASLt failed: %s",
       blas().cublasLtGetStatusString(status));
}

template <typename... Arguments>
Handle create(int (*destroy)(void*), int (*make)(void**, Arguments...),
              std::type_identity_t<Arguments>... arguments) {
  void* made = nullptr;
  checkBlas(make(&made, arguments...));
  return {made, destroy};
}

template <typename Value>
void set(int (*setter)(void*, int, const void*, size_t), const Handle& target, int attribute, Value value) {
  checkBlas(setter(target.get(), attribute, &value, sizeof value));
}

int64_t elementBytes(int64_t type) { return type == INGOT_F32 ? 4 : 2; }

void* firstElement(void* buffer, const Matrix& matrix, int64_t type) {
  return static_cast<std::byte*>(buffer) + (matrix.offset * elementBytes(type));
}

/// The library wants what holds for the start of every column of every matrix in the batch.
uint32_t alignmentOf(const Matrix& matrix, int64_t type) {
  const auto steps =
      static_cast<uint64_t>((matrix.offset | matrix.leading | matrix.batchStride) * elementBytes(type));
  return 1U << std::countr_zero(steps | abi::cuda::kAlignment);
}

}  // namespace

LibraryStep::LibraryStep(std::span<const int64_t> arguments, std::span<void* const> all, uint32_t version) {
  const auto take = [&](int64_t& size) {
    size = kernelSizes++ < arguments.size() ? arguments[kernelSizes - 1] : 0;
  };
  sizes.forEach(take);
  if (version >= 4) take(algorithm);
  const size_t count = 3U + (sizes.hasBias != 0 ? 1 : 0) + (sizes.hasAddend != 0 ? 1 : 0);
  if (kernelSizes > arguments.size() || count > all.size())
    fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: bad library call");
  buffers = all.first(count);
}

const Blas& blas() {
  static const auto kBlas = openTable<Blas>("libcublasLt.so.13", "INGOT_CUBLASLT", "the library cuBLASLt");
  return kBlas;
}

bool hasBlas() {
  static const bool kHasIt = [] {
    try {
      blas();
      return true;
    } catch (const Failure&) {
      return false;
    }
  }();
  return kHasIt;
}

BlasHandle::BlasHandle() : handle(create(blas().cublasLtDestroy, blas().cublasLtCreate)) {
  workspace.reserve(kWorkspaceBytes, "cuBLASLt's workspace");
}

Matmul::Matmul(const BlasHandle& library, const LibraryStep& step)
    : library_(library),
      sizes_(step.sizes),
      operation_(create(blas().cublasLtMatmulDescDestroy, blas().cublasLtMatmulDescCreate,
                        sizes_.allowsTf32 != 0 ? kComputeTf32 : kComputeF32, kRealF32)),
      left_(layoutOf(sizes_.left, sizes_.operandType, sizes_.rows, sizes_.depth)),
      right_(layoutOf(sizes_.right, sizes_.operandType, sizes_.depth, sizes_.columns)),
      result_(layoutOf(sizes_.result, sizes_.resultType, sizes_.rows, sizes_.columns)) {
  const auto setter = blas().cublasLtMatmulDescSetAttribute;
  set(setter, operation_, kTransposeA, static_cast<int32_t>(sizes_.right.transposed));
  set(setter, operation_, kTransposeB, static_cast<int32_t>(sizes_.left.transposed));
  if (sizes_.hasBias != 0) set(setter, operation_, kEpilogue, kAddBias);
  setBias(step.buffers);
  chooseAlgorithm(step.algorithm);
}

Handle Matmul::layoutOf(const Matrix& matrix, int64_t type, int64_t rows, int64_t columns) const {
  if (matrix.transposed != 0) std::swap(rows, columns);
  const int half = type == INGOT_F16 ? kRealF16 : kRealBf16;
  Handle layout = create(blas().cublasLtMatrixLayoutDestroy, blas().cublasLtMatrixLayoutCreate,
                         type == INGOT_F32 ? kRealF32 : half, columns, rows, matrix.leading);
  if (sizes_.batch > 1) {
    set(blas().cublasLtMatrixLayoutSetAttribute, layout, kBatchCount, static_cast<int32_t>(sizes_.batch));
    set(blas().cublasLtMatrixLayoutSetAttribute, layout, kBatchStride, matrix.batchStride);
  }
  return layout;
}

void Matmul::setBias(std::span<void* const> buffers) const {
  if (sizes_.hasBias != 0) set(blas().cublasLtMatmulDescSetAttribute, operation_, kBiasPointer, buffers[3]);
}

void Matmul::chooseAlgorithm(int64_t rank) {
  const Handle preference =
      create(blas().cublasLtMatmulPreferenceDestroy, blas().cublasLtMatmulPreferenceCreate);
  const auto setter = blas().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, kMostWorkspace, kWorkspaceBytes);
  // The other schemes add partial sums in the result's type.
  set(setter, preference, kReductionSchemes, kReduceInComputeType);
  const uint32_t ofResult = alignmentOf(sizes_.result, sizes_.resultType);
  int attribute = kAlignmentOfA;
  for (const uint32_t bytes : {alignmentOf(sizes_.right, sizes_.operandType),
                               alignmentOf(sizes_.left, sizes_.operandType), ofResult, ofResult})
    set(setter, preference, attribute++, bytes);
  std::array<Heuristic, kMostAlgorithms> suggested{};
  int found = 0;
  const int status = blas().cublasLtMatmulAlgoGetHeuristic(
      library_.handle.get(), operation_.get(), right_.get(), left_.get(), result_.get(), result_.get(),
      preference.get(), static_cast<int>(std::clamp<int64_t>(rank + 1, 1, kMostAlgorithms)), suggested.data(),
      &found);
  if (status == kNotSupported) return;
  checkBlas(status);
  if (found > 0) chosen_ = suggested[found - 1];
}

bool Matmul::launch(std::span<void* const> buffers, void* stream) const {
  if (!chosen_) return false;
  setBias(buffers);
  const float alpha = 1;
  const float beta = sizes_.hasAddend != 0 ? 1 : 0;
  void* addend = sizes_.hasAddend != 0 ? buffers.back() : buffers[2];
  const int status =
      blas().cublasLtMatmul(library_.handle.get(), operation_.get(), &alpha,
                            firstElement(buffers[1], sizes_.right, sizes_.operandType), right_.get(),
                            firstElement(buffers[0], sizes_.left, sizes_.operandType), left_.get(), &beta,
                            firstElement(addend, sizes_.result, sizes_.resultType), result_.get(),
                            firstElement(buffers[2], sizes_.result, sizes_.resultType), result_.get(),
                            chosen_->algorithm.data(), library_.workspace.data(), kWorkspaceBytes, stream);
  if (status != kNotSupported) checkBlas(status);
  return status == 0;
}

}  // namespace ingot::rt::cuda
