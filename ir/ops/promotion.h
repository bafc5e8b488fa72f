// PyTorch's type promotion, and computing half types in f32.
#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "ir/tensor/scalar_op.h"
#include "ir/tensor/tensor.h"

namespace ingot::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// `torch.result_type`: a 0-d tensor, and after it a number, counts only if its kind (bool, integer, float)
/// is higher than the others'. Undefined tensors are ignored.
DType resultType(const std::vector<Tensor>& operands);
/// What an operator that yields floats makes of `type`.
constexpr DType floatType(DType type) { return isFloat(type) || isComplex(type) ? type : DType::F32; }
/// What sums and products of `type` yield unless told otherwise.
constexpr DType sumType(DType type) { return isFloat(type) || isComplex(type) ? type : DType::I64; }

/// `x` itself if it has the type or is undefined. A number becomes a 0-d tensor.
Tensor convert(const Tensor& x, DType type);
/// `x` in the type that its arithmetic is done in.
Tensor widen(const Tensor& x);
/// `x` as an operand of arithmetic on `type`. It is rounded to `type` first, even if it is a number.
Tensor widen(const Tensor& x, DType type);
/// One scalar function on operands converted to `type`, numbers too.
Tensor pointwise(ScalarOp op, std::vector<Tensor> operands, DType type);

/// The identities of maximum and minimum, which for floats are infinite.
Scalar lowestValue(DType type);
Scalar highestValue(DType type);
double largestFinite(DType type);

/// `x` held within bounds, of which either may be undefined. A number beyond what an integer `type` holds
/// limits nothing, where any other operator would wrap it.
Tensor limited(const Tensor& x, const Tensor& low, const Tensor& high, DType type);

void requireFloat(const Tensor& x, std::string_view role = "the input");
void requireSameType(const Tensor& a, std::string_view roleA, const Tensor& b, std::string_view roleB);
/// Refuses a value that PyTorch would not store in a tensor of `type`.
void requireFits(const Scalar& value, DType type);

}  // namespace ingot::ops
