// Reads and checks an artifact's tables. Nothing here runs the artifact's code.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/format.h"

namespace ingot::rt {

struct Manifest : format::Tables {
  format::Header header;
};

bool hasMagic(std::span<const std::byte> file);

/// Throws Failure unless the manifest and the code match their checksums, and every index and offset is in
/// range. The result does not refer to `file`.
Manifest readManifest(std::span<const std::byte> file);

/// Reads every weight and stored state tensor, and throws Failure for the first that is damaged.
void checkWeights(const Manifest& manifest, std::span<const std::byte> file);

}  // namespace ingot::rt
