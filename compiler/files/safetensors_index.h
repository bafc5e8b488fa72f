// Where a safetensors file keeps its tensors. Python's runtime extension builds this too, so it has no
// Tensor.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/tensor/dtype.h"

namespace ingot {

struct SafetensorsEntry {
  std::string name;
  std::string typeName;
  /// Nothing if Ingot has no dtype of that name.
  std::optional<DType> dtype;
  std::vector<int64_t> sizes;
  std::span<const std::byte> bytes;
};

/// Throws Error unless the entries fit their shapes and the file.
std::vector<SafetensorsEntry> readSafetensorsIndex(std::span<const std::byte> file);
std::string_view safetensorsName(DType dtype);

}  // namespace ingot
