// Which build of the compiler is running.
#pragma once

#include <optional>
#include <string>

namespace ingot {

/// The linker's build IDs of the program or library that holds the compiler, and of LLVM's and MLIR's shared
/// libraries. Nothing if the compiler's own has none.
std::optional<std::string> buildIdentity();

}  // namespace ingot
