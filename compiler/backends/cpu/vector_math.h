// Transcendental functions on f32 and f64 scalars and vectors, and conversions of half types.
#pragma once

#include "compiler/backends/cpu/builder.h"
#include "ir/tensor/dtype.h"

namespace ingot::cpu {

// Each is within a few units in the last place, and right at infinities, NaN and subnormal values.
Value exp(Value x);
/// For f32, `1 + exp(x)` in fewer steps.
Value onePlusExp(Value x);
Value log(Value x);
Value expm1(Value x);
Value log1p(Value x);
Value tanh(Value x);
Value erf(Value x);
Value erfc(Value x);
Value sinh(Value x);
Value cosh(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);
Value atan2(Value y, Value x);
/// `sqrt(1 - x^2)`.
Value cathetus(Value x);
/// Only for f32.
Value pow(Value base, Value exponent);
/// Quicker than `exp`, for f32 with `x <= 0` where results below the normal range may be zero.
Value expOfNonPositive(Value x);

/// `sine` is accurate for magnitudes up to this.
inline constexpr double kLargestSineArgument = 1e6;
Value sine(Value x, bool cosine);

/// A half value is held as its 16 bits. `inHardware` says whether the target converts f16.
Value widenHalf(Value bits, DType half, bool inHardware);
Value narrowToHalf(Value x, DType half, bool inHardware);

}  // namespace ingot::cpu
