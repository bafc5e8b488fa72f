// Compiles functions in modules, and lays those out as runtime/cuda/abi.h says.
#pragma once

#include "compiler/artifact/contents.h"
#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {

/// One module's source.
std::string sourceOf(std::span<const Function> functions);

/// A variant of cubins for each architecture, in the order given, and then one of PTX for the first.
std::vector<artifact::CodeVariant> variantsOf(std::span<const Function> functions,
                                              std::span<const int> architectures);

}  // namespace ingot::cuda
