// Steps that call cuBLASLt. The device must be current, and whatever can fail throws Failure.
#pragma once

#include <optional>
#include <vector>

#include "runtime/cuda/abi.h"
#include "runtime/cuda/blas_api.h"
#include "runtime/cuda/device.h"

namespace ingot::rt::cuda {

/// Opens it on first use.
const Blas& blas();

/// What one context's calls share.
struct BlasHandle {
  BlasHandle();
  Handle handle;
  DeviceMemory workspace;
};

/// One step, with the algorithm that the library chose for its sizes.
class Matmul {
 public:
  Matmul(const BlasHandle& library, std::span<const int64_t> sizes, std::span<void* const> buffers);

  bool hasSizes(std::span<const int64_t> sizes) const { return std::ranges::equal(sizes, arguments_); }
  void launch(std::span<void* const> buffers, void* stream) const;

 private:
  Handle layoutOf(const abi::cuda::Matrix<int64_t>& matrix, int64_t type, int64_t rows,
                  int64_t columns) const;
  void setBias(std::span<void* const> buffers) const;
  void chooseAlgorithm();

  const BlasHandle& library_;
  std::vector<int64_t> arguments_;
  abi::cuda::Matmul<int64_t> sizes_;
  Handle operation_;
  Handle left_;
  Handle right_;
  Handle result_;
  Heuristic chosen_{};
};

}  // namespace ingot::rt::cuda
