// Tells a checkpoint's harmless extras, such as a head, from weights that were meant to change the result.
#pragma once

#include <span>

#include "runtime/manifest.h"

#include <ingot/runtime.h>

namespace ingot::rt {

/// Throws a Failure that names the given weights whose omission would be wrong (docs/weights.md).
void refuseUnusedWeights(const Manifest& manifest, std::span<const ingot_named_tensor> weights);

}  // namespace ingot::rt
