// Turns an artifact's contents into the manifest's tables.
#pragma once

#include "compiler/artifact/contents.h"
#include "runtime/manifest.h"

namespace ingot::artifact {

/// Fills in everything but what depends on the manifest's own size: the header's sizes, offsets and checksum,
/// and the offsets of the code images.
rt::Manifest tabulate(const Contents& contents);

}  // namespace ingot::artifact
