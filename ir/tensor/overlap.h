// Whether tensors share memory.
#pragma once

#include <string_view>

#include "ir/tensor/tensor.h"

namespace ingot {

/// Exact for tensors with data, so interleaved columns are apart. For others, whether they share a storage.
bool sharesMemory(const Tensor& a, const Tensor& b);

/// For calls that store a changed input only at their end. Throws Error if the two share memory.
void checkWrittenInputIsApart(std::string_view name, const Tensor& written, std::string_view otherName,
                              const Tensor& other);

}  // namespace ingot
