// The coefficients of exp, tanh and erf are minimax fits of the relative error on the stated intervals, each
// within 3e-8. The others are Taylor series.
#include "compiler/backends/cpu/vector_math.h"

#include <initializer_list>
#include <limits>
#include <numbers>

namespace ingot::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Adding this to a small f32 rounds it to an integer, which then stands in the lowest bits.
constexpr double kRounder = 0x1.8p23;
/// ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

/// `coefficients` start with the constant term.
Value polynomial(Value x, std::initializer_list<double> coefficients) {
  const double* next = coefficients.end();
  Value total = constantLike(x, *--next);
  while (next != coefficients.begin()) total = fma(total, x, constantLike(x, *--next));
  return total;
}

Value bitsOf(Value x) { return x.builder->bitcast(x, Element::I32); }
Value fromBits(Value bits) { return bits.builder->bitcast(bits, Element::F32); }
Value shift(Op op, Value bits, int count) { return apply(op, {bits, constantLike(bits, count)}); }
Value clampTo(Value x, double low, double high) {
  return atMost(atLeast(x, constantLike(x, low)), constantLike(x, high));
}

/// `expm1(r) / r`, for magnitudes up to ln(2) / 2.
Value expm1Ratio(Value r) {
  return polynomial(
      r, {1.0, 4.999999812e-01, 1.666650598e-01, 4.166713689e-02, 8.369094733e-03, 1.388887293e-03});
}

/// `exp(x)` as `fraction * 2^n`, with `n` in the low bits of `exponent`.
struct SplitExp {
  Value fraction;
  Value exponent;
};

SplitExp splitExp(Value x) {
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value rounded = fma(x, c(std::numbers::log2e), c(kRounder));
  const Value n = rounded - c(kRounder);
  const Value r = fma(n, c(-kLn2Low), fma(n, c(-kLn2High), x));
  return {fma(r, expm1Ratio(r), c(1)), bitsOf(rounded)};
}

Value powerOfTwo(Value exponent) {
  return fromBits(shift(Op::Shl, exponent + constantLike(exponent, 127), 23));
}

/// An odd function that is `x * p(x^2) / q(x^2)` up to `limit`, and 1 beyond.
Value saturating(Value x, double limit, std::initializer_list<double> p, std::initializer_list<double> q) {
  const Value square = x * x;
  const Value inside = clampTo(x * polynomial(square, p) / polynomial(square, q), -1, 1);
  return select(constantLike(x, limit * limit) <= square, apply(Op::CopySign, {constantLike(x, 1), x}),
                inside);
}

}  // namespace

Value exp(Value x) {
  const auto [fraction, low] = splitExp(clampTo(x, -104.0, 89.0));
  // In two steps, because one factor could not reach subnormal results or the largest ones.
  const Value exponent = low - bitsOf(constantLike(x, kRounder));
  const Value half = shift(Op::Shr, exponent, 1);
  return fraction * powerOfTwo(half) * powerOfTwo(exponent - half);
}

Value expOfNonPositive(Value x) {
  // At the limit the exponent field is zero, and so is the result.
  const auto c = [&](double number) { return constantLike(x, number); };
  constexpr double kBiasedRounder = kRounder + 127;
  const Value limited = atLeast(x, c(-88.0));
  const Value rounded = fma(limited, c(std::numbers::log2e), c(kBiasedRounder));
  // One part of ln 2 is enough: its error matters only where the result is negligible beside exp(0).
  const Value r = fma(rounded - c(kBiasedRounder), c(-std::numbers::ln2), limited);
  return fma(r, expm1Ratio(r), c(1)) * fromBits(shift(Op::Shl, bitsOf(rounded), 23));
}

Value log(Value x) {
  Builder& builder = *x.builder;
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value subnormal = x < c(0x1p-126);
  const Value bits = bitsOf(select(subnormal, x * c(0x1p24), x));
  // x = m * 2^e with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 * atanh((m - 1) / (m + 1)).
  const Value e = shift(Op::Shr, bits - bitsOf(c(std::numbers::sqrt2 / 2)), 23);
  const Value m = fromBits(bits - shift(Op::Shl, e, 23));
  const Value s = (m - c(1)) / (m + c(1));
  const Value n = builder.convert(e, Element::F32) - select(subnormal, c(24), c(0));
  const Value series = s * polynomial(s * s, {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Value finite = fma(n, c(kLn2High), fma(n, c(kLn2Low), series));
  const Value special =
      select(equal(x, c(0)), c(-kInfinity), select(x < c(0), c(std::numeric_limits<double>::quiet_NaN()), x));
  return select((c(0) < x) & (x < c(kInfinity)), finite, special);
}

Value expm1(Value x) {
  const Value small = apply(Op::Abs, {x}) < constantLike(x, std::numbers::ln2 / 2);
  return select(small, x * expm1Ratio(x), exp(x) - constantLike(x, 1));
}

Value log1p(Value x) {
  // The quotient makes up for the rounding of `1 + x`.
  const Value one = constantLike(x, 1);
  const Value sum = one + x;
  return select(equal(sum, one) | equal(x, constantLike(x, kInfinity)), x, log(sum) * (x / (sum - one)));
}

Value tanh(Value x) {
  return saturating(x, 9.0, {1.0, 1.338102528e-01, 3.495587725e-03, 2.060907647e-05, 1.335465447e-08},
                    {1.0, 4.671434087e-01, 2.587698061e-02, 3.285634197e-04, 7.776555217e-07});
}

Value erf(Value x) {
  return saturating(
      x, 3.92,
      {1.128379146, 1.904072668e-01, 5.274883385e-02, 3.765652754e-03, 2.848837831e-04, 2.050084325e-06},
      {1.0, 5.020767874e-01, 1.141094470e-01, 1.496928785e-02, 1.162544676e-03, 3.809173998e-05});
}

Value sine(Value x, bool cosine) {
  Builder& builder = *x.builder;
  // Quarter turns are taken off in f64, which keeps the remainder accurate.
  const Value wide = builder.convert(x, Element::F64);
  const Value turns = apply(Op::Round, {wide * constantLike(wide, 2 / std::numbers::pi)});
  const Value r = builder.convert(fma(turns, constantLike(wide, -std::numbers::pi / 2), wide), Element::F32);
  const Value count =
      bitsOf(builder.convert(turns, Element::F32) + constantLike(x, kRounder + (cosine ? 1 : 0)));
  const Value square = r * r;
  const Value odd = r * polynomial(square, {1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
  const Value even = polynomial(square, {1.0, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800});
  const auto isClear = [&](int bit) {
    return equal(count & constantLike(count, bit), constantLike(count, 0));
  };
  const Value magnitude = select(isClear(1), odd, even);
  const Value result = select(isClear(2), magnitude, apply(Op::Neg, {magnitude}));
  return cosine ? result : select(equal(x, constantLike(x, 0)), x, result);
}

Value widenHalf(Value bits, DType half, bool inHardware) {
  Builder& builder = *bits.builder;
  if (half == DType::F16 && inHardware)
    return builder.convert(builder.bitcast(bits, Element::F16), Element::F32);
  const Value wide = builder.convert(bits, Element::I32, true);
  if (half == DType::BF16) return fromBits(shift(Op::Shl, wide, 16));
  const auto c = [&](double number) { return constantLike(wide, number); };
  const Value magnitude = shift(Op::Shl, wide & c(0x7fff), 13);
  const Value scaled = bitsOf(fromBits(magnitude) * builder.real(0x1p112));
  const Value special = c(0x7c00 << 13) <= magnitude;
  return fromBits(select(special, magnitude | c(0x7f800000), scaled) | shift(Op::Shl, wide & c(0x8000), 16));
}

Value narrowToHalf(Value x, DType half, bool inHardware) {
  Builder& builder = *x.builder;
  if (half == DType::F16 && inHardware)
    return builder.bitcast(builder.convert(x, Element::F16), Element::I16);
  const auto c = [&](double number) { return builder.integer(static_cast<int64_t>(number), Element::I32); };
  const auto dropBits = [&](Value bits, int count) {
    const Value odd = shift(Op::ShrUnsigned, bits, count) & c(1);
    return shift(Op::ShrUnsigned, bits + c((1 << (count - 1)) - 1) + odd, count);
  };
  if (half == DType::BF16)
    return builder.convert(select(isNaN(x), c(0x7fc0), dropBits(bitsOf(x), 16)), Element::I16);
  const Value magnitude = apply(Op::Abs, {x});
  const Value normal = atMost(dropBits(bitsOf(magnitude) - c(112 << 23), 13), c(0x7c00));
  // Next to one half, f32 values are as far apart as subnormal f16 values, so the addition rounds.
  const Value subnormal = bitsOf(magnitude + builder.real(0.5)) - bitsOf(builder.real(0.5));
  const Value bits =
      select(isNaN(x), c(0x7e00), select(magnitude < builder.real(0x1p-14), subnormal, normal));
  return builder.convert(bits | (shift(Op::ShrUnsigned, bitsOf(x), 16) & c(0x8000)), Element::I16);
}

}  // namespace ingot::cpu
