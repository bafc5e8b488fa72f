// Recognizes the contractions that cuBLASLt computes, epilogue and all.
#pragma once

#include <optional>

#include "ir/loop/program.h"
#include "runtime/cuda/abi.h"

namespace ingot::cuda {

struct LibraryMatmul {
  std::vector<loop::BufferId> buffers;
  abi::cuda::Matmul<Sym> sizes;
  /// The rank, among those that the library suggests, of the one to use.
  int algorithm = 0;
};

/// Takes a bias and a residual. Activations are left out, because the library's GELU is an approximation and
/// its ReLU is not documented to keep NaN.
std::optional<LibraryMatmul> asLibraryMatmul(const loop::Nest& nest, bool allowsTf32);

}  // namespace ingot::cuda
