// Moving elements between the row-major order of files and a tensor's strides, for any dtype.
#pragma once

#include "ir/tensor/tensor.h"

namespace ingot {

/// Both are dense, with the same dtype and sizes.
void copyElements(const Tensor& from, const Tensor& to);

/// The tensor itself if it is contiguous already.
Tensor toRowMajor(const Tensor& tensor);

}  // namespace ingot
