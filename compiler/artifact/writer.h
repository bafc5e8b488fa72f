// From what an artifact holds to its bytes (docs/artifact.md).
#pragma once

#include <cstddef>
#include <ingot/runtime.hpp>
#include <span>
#include <vector>

#include "compiler/artifact/contents.h"
#include "compiler/artifact/layout.h"

namespace ingot::artifact {

/// Hands the artifact to `sink` in order, piece by piece.
void write(const Contents& contents, const ByteSink& sink);

std::vector<std::byte> serialize(const Contents& contents);

/// The same bytes, aligned so that the runtime can use them where they lie.
std::shared_ptr<rt::Memory> toMemory(const Contents& contents);

/// The program that the written artifact would load as. It does not refer to `contents`.
runtime::Program load(const Contents& contents);

/// The C API's name for a computable dtype, and the reverse.
ingot_dtype toRuntime(DType dtype);
DType fromRuntime(ingot_dtype dtype);

}  // namespace ingot::artifact
