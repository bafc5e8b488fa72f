// The scalar operations, as CUDA C++ expressions.
#pragma once

#include <span>
#include <string>

#include "ir/tensor/dtype.h"
#include "ir/tensor/scalar_op.h"

namespace ingot::cuda {

/// `dtype` is F32 or F64.
std::string realLiteral(double value, DType dtype);
/// `x` holds names or literals, of which the last has type `from`.
std::string applied(ScalarOp op, DType from, DType to, std::span<const std::string> x);

}  // namespace ingot::cuda
