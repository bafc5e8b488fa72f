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
/// Whether that works. It tries once.
bool hasBlas();

/// What one context's calls share.
struct BlasHandle {
  BlasHandle();
  Handle handle;
  DeviceMemory workspace;
};

/// A step's arguments, in the parts that runtime/cuda/abi.h describes.
struct LibraryStep {
  LibraryStep(std::span<const int64_t> arguments, std::span<void* const> all, uint32_t version);

  abi::cuda::Matmul<int64_t> sizes{};
  int64_t algorithm = 0;
  std::span<void* const> buffers;
  /// Where the kernel's own start.
  size_t kernelSizes = 0;
};

/// One step, with the algorithm that the library chose for its sizes.
class Matmul {
 public:
  Matmul(const BlasHandle& library, const LibraryStep& step);

  /// False if the library has no algorithm for it, or turns it down.
  bool launch(std::span<void* const> buffers, void* stream) const;

 private:
  Handle layoutOf(const abi::cuda::Matrix<int64_t>& matrix, int64_t type, int64_t rows,
                  int64_t columns) const;
  void setBias(std::span<void* const> buffers) const;
  void chooseAlgorithm(int64_t rank);

  const BlasHandle& library_;
  abi::cuda::Matmul<int64_t> sizes_;
  Handle operation_;
  Handle left_;
  Handle right_;
  Handle result_;
  std::optional<Heuristic> chosen_;
};

}  // namespace ingot::rt::cuda
