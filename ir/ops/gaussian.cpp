// The tails and the inverses of the error function and of the normal distribution.
#include <array>
#include <numbers>

#include "ir/ops/series.h"

namespace ingot::ops {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

/// `exp(x^2) * erfc(x)`.
Tensor scaledErfc(const Tensor& x) {
  constexpr double kBeforeUnderflow = 25;
  constexpr std::array kExpansion = {1.0, -1.0, 3.0, -15.0, 105.0, -945.0};
  return where(lt(x, kBeforeUnderflow), exp(x * x) * apply(ScalarOp::Erfc, x),
               polynomial(0.5 / (x * x), kExpansion) * inv_sqrtpi / x);
}

/// For a tail from 0 to 1: Winitzki's approximation, and then Newton's method on the logarithm.
Tensor inverseErfc(const Tensor& tail) {
  constexpr double kFit = 0.147;
  const Tensor logarithm = log(tail * (2 - tail));
  const Tensor half = (2 / (pi * kFit)) + (logarithm / 2);
  Tensor z = sqrt(maximum(sqrt((half * half) - (logarithm / kFit)) - half, 0));
  for (int step = 0; step < 3; ++step) {
    const Tensor scaled = scaledErfc(z);
    z = z + ((log(scaled) - (z * z) - log(tail)) * scaled / (2 * inv_sqrtpi));
  }
  return where(eq(tail, 0), kInfinity, z);
}

Tensor inverseErf(const Tensor& x) {
  // Subtracting from 1 would lose a small argument's digits.
  const Tensor small = x * polynomial(x * x * pi, std::array{1.0, 1.0 / 12, 7.0 / 480}) / (2 * inv_sqrtpi);
  return where(lt(abs(x), 1e-2), small, copysign(inverseErfc(1 - abs(x)), x));
}

Tensor inverseNormal(const Tensor& p) {
  return copysign(inverseErfc(minimum(p, 1 - p) * 2) * sqrt2, p - 0.5);
}

Tensor logNormal(const Tensor& x) {
  const Tensor t = x / sqrt2;
  return where(lt(x, -1), log(scaledErfc(-t) / 2) - (t * t), log1p(apply(ScalarOp::Erfc, t) / -2));
}

}  // namespace

void addGaussianOperators(OperatorTable& table) {
  addSpecial(table, "erfinv", inverseErf).inPlace();
  addSpecial(table, "special_erfinv", inverseErf);
  addSpecial(table, "special_erfcx", scaledErfc);
  addSpecial(table, "special_ndtri", inverseNormal);
  addSpecial(table, "special_log_ndtr", logNormal);
}

}  // namespace ingot::ops
