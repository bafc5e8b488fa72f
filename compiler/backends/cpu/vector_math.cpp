// The f32 coefficients of exp, tanh and erf are minimax fits of the relative error on the stated intervals,
// each within 3e-8. Those of erfc are Chebyshev interpolants. The others are Taylor series.
#include "compiler/backends/cpu/vector_math.h"

#include <cmath>
#include <initializer_list>
#include <limits>
#include <numbers>

namespace ingot::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Adding this to a small f32 rounds it to an integer, which then stands in the lowest bits.
constexpr double kRounder = 0x1.8p23;
constexpr double kWideRounder = 0x1.8p52;
/// ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = -2.1219444005469058277e-4;
/// The terms that give f64 its full precision, and those that suffice for an f32 result.
constexpr int kWideExpTerms = 13;
constexpr int kWideLogTerms = 11;
constexpr int kShortExpTerms = 9;
constexpr int kShortLogTerms = 7;

/// `expm1(r) / r` in f32, for magnitudes up to ln(2) / 2.
constexpr std::initializer_list<double> kExpm1Ratio = {
    1.0, 4.999999812e-01, 1.666650598e-01, 4.166713689e-02, 8.369094733e-03, 1.388887293e-03};

/// `coefficients` start with the constant term.
Value polynomial(Value x, std::initializer_list<double> coefficients, double scale = 1) {
  const double* next = coefficients.end();
  Value total = constantLike(x, *--next * scale);
  while (next != coefficients.begin()) total = fma(total, x, constantLike(x, *--next * scale));
  return total;
}

/// The first `count` terms of a power series, where `term` gives each coefficient.
Value series(Value x, int count, double (*term)(int)) {
  Value total = constantLike(x, term(count - 1));
  for (int k = count - 2; k >= 0; --k) total = fma(total, x, constantLike(x, term(k)));
  return total;
}

double signOf(int power) { return power % 2 == 0 ? 1 : -1; }
double inverseFactorial(int n) { return 1 / std::tgamma(n + 1); }

bool isWide(Value x) { return bitWidth(x.element) == 64; }
Value magnitudeOf(Value x) { return apply(Op::Abs, {x}); }
Value withSignOf(Value magnitude, Value x) { return apply(Op::CopySign, {magnitude, x}); }
Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
Value bitsOf(Value x) { return x.builder->bitcast(x, isWide(x) ? Element::I64 : Element::I32); }
Value fromBits(Value bits) { return bits.builder->bitcast(bits, isWide(bits) ? Element::F64 : Element::F32); }
Value shift(Op op, Value bits, int count) { return apply(op, {bits, constantLike(bits, count)}); }
Value clampTo(Value x, double low, double high) {
  return atMost(atLeast(x, constantLike(x, low)), constantLike(x, high));
}

/// `expm1(r) / r`, for magnitudes up to ln(2) / 2.
Value expm1Ratio(Value r, int wideTerms = kWideExpTerms) {
  if (isWide(r)) return series(r, wideTerms, [](int k) { return inverseFactorial(k + 1); });
  return polynomial(r, kExpm1Ratio);
}

/// `exp(x)` as `fraction * 2^exponent`.
struct SplitExp {
  Value fraction;
  Value exponent;
};

SplitExp splitExp(Value x, int wideTerms = kWideExpTerms) {
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value rounder = c(isWide(x) ? kWideRounder : kRounder);
  const Value rounded = fma(x, c(std::numbers::log2e), rounder);
  const Value n = rounded - rounder;
  const Value r = fma(n, c(-kLn2Low), fma(n, c(-kLn2High), x));
  return {fma(r, expm1Ratio(r, wideTerms), c(1)), bitsOf(rounded) - bitsOf(rounder)};
}

int fractionBits(Value x) { return isWide(x) ? 52 : 23; }
int exponentBias(Value x) { return isWide(x) ? 1023 : 127; }

Value powerOfTwo(Value exponent) {
  return fromBits(
      shift(Op::Shl, exponent + constantLike(exponent, exponentBias(exponent)), fractionBits(exponent)));
}

/// The logarithm of a positive, normal `x` over `2^offset`.
Value logOfNormal(Value x, Value offset, int terms) {
  Builder& builder = *x.builder;
  const auto c = [&](double number) { return constantLike(x, number); };
  // x = m * 2^e with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 * atanh((m - 1) / (m + 1)).
  const Value e = shift(Op::Shr, bitsOf(x) - bitsOf(c(std::numbers::sqrt2 / 2)), fractionBits(x));
  const Value m = fromBits(bitsOf(x) - shift(Op::Shl, e, fractionBits(x)));
  const Value s = (m - c(1)) / (m + c(1));
  const Value n = builder.convert(builder.convert(e, Element::I32), x.element) - offset;
  return fma(n, c(kLn2High),
             fma(n, c(kLn2Low), s * series(s * s, terms, [](int k) { return 2.0 / ((2 * k) + 1); })));
}

/// Beyond this, `x^2 + 1` is `x^2`.
Value isHuge(Value x) { return constantLike(x, 0x1p28) < x; }

/// `exp(x) / 2`, which is finite a little longer than `exp(x)`, where `x` is so large that `exp(-x)` is
/// nothing.
Value unlessLarge(Value x, Value ordinary) {
  const Value root = exp(x * constantLike(x, 0.5));
  return select(constantLike(x, 20) < x, root * constantLike(x, 0.5) * root, ordinary);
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
  const auto [fraction, exponent] =
      splitExp(isWide(x) ? clampTo(x, -746.0, 710.0) : clampTo(x, -104.0, 89.0));
  // In two steps, because one factor could not reach subnormal results or the largest ones.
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

Value onePlusExp(Value x) {
  const auto c = [&](double number) { return constantLike(x, number); };
  // Half the power and twice the fraction, so that one factor reaches the largest results.
  constexpr double kBiasedRounder = kRounder + 126;
  const Value limited = clampTo(x, -80.0, 89.0);
  const Value rounded = fma(limited, c(std::numbers::log2e), c(kBiasedRounder));
  const Value n = rounded - c(kBiasedRounder);
  const Value r = fma(n, c(-kLn2Low), fma(n, c(-kLn2High), limited));
  return fma(fma(r, polynomial(r, kExpm1Ratio, 2), c(2)), fromBits(shift(Op::Shl, bitsOf(rounded), 23)),
             c(1));
}

Value log(Value x) {
  const auto c = [&](double number) { return constantLike(x, number); };
  const int lift = fractionBits(x) + 1;
  const Value subnormal = x < c(std::ldexp(1, 1 - exponentBias(x)));
  const Value finite = logOfNormal(select(subnormal, x * c(std::ldexp(1, lift)), x),
                                   select(subnormal, c(lift), c(0)), isWide(x) ? kWideLogTerms : 5);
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
  if (isWide(x)) {
    const Value grown = expm1(atMost(magnitudeOf(x), constantLike(x, 20)) * constantLike(x, 2));
    return withSignOf(grown / (grown + constantLike(x, 2)), x);
  }
  return saturating(x, 9.0, {1.0, 1.338102528e-01, 3.495587725e-03, 2.060907647e-05, 1.335465447e-08},
                    {1.0, 4.671434087e-01, 2.587698061e-02, 3.285634197e-04, 7.776555217e-07});
}

Value erf(Value x) {
  if (isWide(x)) {
    const Value near =
        x * series(x * x, 13, [](int k) {
          return 2 * std::numbers::inv_sqrtpi * signOf(k) * inverseFactorial(k) / ((2 * k) + 1);
        });
    return select(magnitudeOf(x) < constantLike(x, 0.5), near,
                  withSignOf(constantLike(x, 1) - erfc(magnitudeOf(x)), x));
  }
  return saturating(
      x, 3.92,
      {1.128379146, 1.904072668e-01, 5.274883385e-02, 3.765652754e-03, 2.848837831e-04, 2.050084325e-06},
      {1.0, 5.020767874e-01, 1.141094470e-01, 1.496928785e-02, 1.162544676e-03, 3.809173998e-05});
}

Value erfc(Value x) {
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value a = atMost(magnitudeOf(x), c(30));
  const Value t = c(2) / (c(2) + a);
  const Value u = fma(t, c(2), c(-1));
  const Value correction =
      isWide(x) ? polynomial(u, {-0.6717940840566923,     0.6726432239776569,     0.047343306841902605,
                                 -0.0468956102311863,     -0.009872689366260418,  0.008824938557476469,
                                 0.0017589335541841554,   -0.0023458125076050553, -0.00014624681088572732,
                                 0.0006736788616524539,   -9.373548554139796e-05, -0.00017430330655599232,
                                 7.14035426816056e-05,    3.174633550238857e-05,  -3.019732788985829e-05,
                                 1.3578271883047356e-07,  8.586797143589065e-06,  -2.9477521568813992e-06,
                                 -1.314852040345317e-06,  1.2563013468710105e-06, -1.1789429877056344e-07,
                                 -2.635443044353296e-07,  1.1446363455968478e-07, 1.6309870194056628e-08,
                                 -2.1755216285286793e-08, 2.9592436477818963e-09, 6.056195475656942e-10})
                : polynomial(u, {-6.717940560e-01, 6.726428455e-01, 4.734152999e-02, -4.688619028e-02,
                                 -9.855324683e-03, 8.757467233e-03, 1.704085591e-03, -2.141672496e-03,
                                 -9.466258152e-05, 3.868633947e-04, -6.086350085e-05});
  // The square of a few leading bits is exact. Rounding all of it would cost as many digits as it has before
  // the point.
  const Value head = apply(Op::Trunc, {a * c(64)}) * c(1.0 / 64);
  const Value tail = t * exp(fma(head - a, head + a, correction)) * exp(apply(Op::Neg, {head * head}));
  return select(x < c(0), c(2) - tail, tail);
}

Value sinh(Value x) {
  const Value grown = expm1(magnitudeOf(x));
  return withSignOf(
      unlessLarge(magnitudeOf(x), (grown + (grown / (grown + constantLike(x, 1)))) * constantLike(x, 0.5)),
      x);
}

Value cosh(Value x) {
  const Value grown = exp(magnitudeOf(x));
  return unlessLarge(magnitudeOf(x), (grown + (constantLike(x, 1) / grown)) * constantLike(x, 0.5));
}

Value asinh(Value x) {
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value a = magnitudeOf(x);
  const Value ordinary = a + (a * a / (c(1) + sqrt(fma(a, a, c(1)))));
  return withSignOf(log1p(select(isHuge(a), a, ordinary)) + select(isHuge(a), c(std::numbers::ln2), c(0)), x);
}

Value acosh(Value x) {
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value excess = x - c(1);
  const Value ordinary = excess + (sqrt(excess) * sqrt(x + c(1)));
  return log1p(select(isHuge(x), x, ordinary)) + select(isHuge(x), c(std::numbers::ln2), c(0));
}

Value atanh(Value x) {
  const Value a = magnitudeOf(x);
  return withSignOf(log1p((a + a) / (constantLike(x, 1) - a)) * constantLike(x, 0.5), x);
}

Value atan2(Value y, Value x) {
  using std::numbers::pi;
  const auto c = [&](double number) { return constantLike(x, number); };
  const Value isSteep = magnitudeOf(x) < magnitudeOf(y);
  const Value small = magnitudeOf(select(isSteep, x, y));
  const Value large = magnitudeOf(select(isSteep, y, x));
  // Equal sides may both be zero or infinite.
  const Value slope = select(equal(small, large), select(equal(large, c(0)), c(0), c(1)), small / large);
  const Value isTurned = c(std::numbers::sqrt2 - 1) < slope;
  const Value t = select(isTurned, (slope - c(1)) / (slope + c(1)), slope);
  const Value ratio = series(t * t, isWide(x) ? 20 : 9, [](int k) { return signOf(k) / ((2 * k) + 1); });
  const Value inOctant = fma(t, ratio, select(isTurned, c(pi / 4), c(0)));
  const Value inQuadrant = select(isSteep, c(pi / 2) - inOctant, inOctant);
  return withSignOf(select(withSignOf(c(1), x) < c(0), c(pi) - inQuadrant, inQuadrant), y);
}

Value cathetus(Value x) { return sqrt((constantLike(x, 1) - x) * (constantLike(x, 1) + x)); }

Value pow(Value base, Value exponent) {
  Builder& builder = *base.builder;
  const auto c = [&](double number) { return constantLike(base, number); };
  const Value a = magnitudeOf(base);
  // In f64 every f32 is normal, and a power of any size has digits to spare.
  const Value wide = builder.convert(a, Element::F64);
  const Value logarithm = logOfNormal(wide, constantLike(wide, 0), kShortLogTerms);
  const auto [fraction, power] =
      splitExp(clampTo(logarithm * builder.convert(exponent, Element::F64), -110, 90), kShortExpTerms);
  const Value atEdge = select(apply(Op::Xor, {equal(a, c(0)), exponent < c(0)}), c(0), c(kInfinity));
  const Value magnitude = select(equal(a, c(0)) | equal(a, c(kInfinity)), atEdge,
                                 builder.convert(fraction * powerOfTwo(power), Element::F32));
  const auto isWhole = [](Value y) { return equal(apply(Op::Trunc, {y}), y); };
  const Value isUndefined =
      isNaN(base) | isNaN(exponent) | ((base < c(0)) & (a < c(kInfinity)) & ~isWhole(exponent));
  const Value isOdd = isWhole(exponent) & ~isWhole(exponent * c(0.5));
  const Value isOne = equal(exponent, c(0)) | equal(base, c(1)) |
                      (equal(a, c(1)) & equal(magnitudeOf(exponent), c(kInfinity)));
  return select(isOne, c(1),
                select(isUndefined, c(std::numeric_limits<double>::quiet_NaN()),
                       select(isOdd, withSignOf(magnitude, base), magnitude)));
}

Value sine(Value x, bool cosine) {
  Builder& builder = *x.builder;
  // Quarter turns are taken off in f64, which keeps the remainder accurate. For f64 itself, pi / 2 comes in
  // parts whose products with the count of turns are exact.
  Value rest = builder.convert(x, Element::F64);
  const Value turns = apply(Op::Round, {rest * constantLike(rest, 2 / std::numbers::pi)});
  for (const double part : isWide(x) ? std::vector{1.57079632673412561417, 6.07710050630396597660e-11,
                                                   2.02226624871116645580e-21, 8.47842766036889956997e-32}
                                     : std::vector{std::numbers::pi / 2})
    rest = fma(turns, constantLike(rest, -part), rest);
  const Value r = builder.convert(rest, x.element);
  const Value count = bitsOf(builder.convert(turns, x.element) +
                             constantLike(x, (isWide(x) ? kWideRounder : kRounder) + (cosine ? 1 : 0)));
  const Value odd =
      r * series(r * r, isWide(x) ? 9 : 5, [](int k) { return signOf(k) * inverseFactorial((2 * k) + 1); });
  const Value even =
      series(r * r, isWide(x) ? 10 : 6, [](int k) { return signOf(k) * inverseFactorial(2 * k); });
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
