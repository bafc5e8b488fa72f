// The memory that calls of an artifact take at the sizes that the user names.
#pragma once

#include "compiler/artifact/describe.h"
#include "tools/cli/report.h"

namespace ingot::cli {

/// `assignments` are NAME=SIZE. Adds a row for each entry point whose sizes they settle, and gives them as
/// JSON.
std::string addCallMemory(Table& rows, std::span<const std::byte> bytes,
                          const artifact::Description& artifact, const std::vector<std::string>& assignments);

}  // namespace ingot::cli
