// What an artifact records of where it came from.
#pragma once

#include <span>

#include "compiler/schedule/options.h"

namespace ingot {

/// Throws Error for metadata that an artifact cannot hold.
void checkMetadata(const CompileOptions& options);

/// Nothing in it depends on the time or on a folder.
std::map<std::string, std::string> provenanceOf(std::span<const EntryGraph> entries,
                                                const CompileOptions& options);

}  // namespace ingot
