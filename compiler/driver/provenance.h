// What an artifact records of where it came from.
#pragma once

#include <span>

#include "compiler/artifact/contents.h"
#include "compiler/schedule/options.h"

namespace ingot {

/// Throws Error for metadata that an artifact cannot hold.
void checkMetadata(const CompileOptions& options);

/// Adds the metadata, the provenance and the names of sizes. None depends on the time or on a folder.
void addNotes(std::span<const EntryGraph> entries, const CompileOptions& options, artifact::Contents& contents);

}  // namespace ingot
