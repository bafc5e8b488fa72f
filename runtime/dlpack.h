// Reads DLPack's description of a tensor.
#pragma once

#include <ingot/runtime.h>

namespace ingot::rt {

struct StridedTensor {
  ingot_tensor tensor;
  /// Null means row-major.
  const int64_t* strides;
};

/// `source` is a DLTensor, which the result points into. Throws Failure for a dtype or a device that the
/// program cannot use.
StridedTensor fromDlpack(const void* source, bool allowsCuda);

}  // namespace ingot::rt
