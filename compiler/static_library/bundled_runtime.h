// This build's runtime, carried as data so that the command needs no other file to make a static library.
#pragma once

#include <string_view>

namespace ingot {

/// The text of <ingot/runtime.h>.
std::string_view bundledRuntimeHeader();
/// The bytes of the runtime's static library, for the architecture that this program runs on.
std::string_view bundledRuntimeArchive();

}  // namespace ingot
