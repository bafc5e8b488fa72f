// Turns one kernel of the loop IR into the launches and library calls that compute it.
#pragma once

#include <vector>

#include "compiler/backends/cuda/emitters.h"
#include "compiler/backends/cuda/library_matmul.h"

namespace ingot::cuda {

/// It numbers buffers as the kernel does, and goes on with the temporaries.
struct Stage {
  loop::Kernel kernel;
  /// The kernel then runs only where the library cannot.
  std::optional<LibraryMatmul> library;
  std::optional<SortPass> sortPass;
};

struct Stages {
  std::vector<Stage> stages;
  /// The bytes of each.
  Shape temporaries;
};

/// With `isGuarded`, its stores must not happen after a failed check, which the library cannot see.
Stages stagesOf(const loop::Signature& signature, bool allowsTf32, bool isGuarded);

}  // namespace ingot::cuda
