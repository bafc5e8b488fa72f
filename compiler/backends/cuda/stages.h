// Turns one kernel of the loop IR into the launches and library calls that compute it.
#pragma once

#include <variant>
#include <vector>

#include "compiler/backends/cuda/library_matmul.h"
#include "ir/loop/signature.h"

namespace ingot::cuda {

struct Stages {
  /// They number buffers as the kernel does, and go on with the temporaries.
  std::vector<std::variant<loop::Kernel, LibraryMatmul>> stages;
  /// The bytes of each.
  Shape temporaries;
};

Stages stagesOf(const loop::Signature& signature, bool allowsTf32);

}  // namespace ingot::cuda
