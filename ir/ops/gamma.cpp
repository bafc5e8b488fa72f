// The derivatives of the logarithm of the gamma function, and Hurwitz's zeta function.
#include <array>
#include <cmath>
#include <numbers>

#include "ir/ops/series.h"

namespace ingot::ops {
namespace {

/// B2, B4, ...
constexpr std::array kBernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
/// Terms that are summed directly, after which the expansions have converged.
constexpr int64_t kShift = 12;

/// `x + k` for each of those terms, along a new last dimension.
Tensor shifted(const Tensor& x) { return unsqueeze(x, -1) + arange(kShift, x.device()); }

Tensor digamma(const Tensor& x) {
  const Tensor positive = where(lt(x, 0), 1 - x, x);
  const Tensor far = positive + kShift;
  std::vector<double> series = {0};
  for (const double number : kBernoulli) series.push_back(number / static_cast<double>(2 * series.size()));
  const Tensor value =
      log(far) - (0.5 / far) - polynomial(1 / (far * far), series) - sum(1 / shifted(positive), {-1});
  const Tensor fraction = x - floor(x);
  const Tensor reflected = value - (std::numbers::pi / apply(ScalarOp::Tan, fraction * std::numbers::pi));
  return where(lt(x, 0), where(eq(fraction, 0), kNan, reflected), value);
}

/// By the formula of Euler and Maclaurin, for positive `q`.
Tensor zetaOfPositive(const Tensor& s, const Tensor& q) {
  const Tensor far = q + kShift;
  Tensor tail = (far / (s - 1)) + 0.5;
  Tensor factor = s / far / 2;
  for (int k = 1; const double number : kBernoulli) {
    tail = tail + (factor * number);
    factor = factor * (s + ((2 * k) - 1)) * (s + (2 * k)) / (far * far * (((2 * k) + 1) * ((2 * k) + 2)));
    ++k;
  }
  const Tensor scale = pow(far, -s);
  return sum(pow(shifted(q), -unsqueeze(s, -1)), {-1}) + where(eq(scale, 0), 0, scale * tail);
}

Tensor zeta(const Tensor& s, const Tensor& q) {
  const Tensor fraction = q - floor(q);
  const Tensor isNegative = lt(q, 0);
  // The terms with negative bases are the difference of two sums with positive ones.
  const Tensor negatives =
      pow(-1.0, s) * (zetaOfPositive(s, 1 - fraction) - zetaOfPositive(s, 1 - minimum(q, 0)));
  const Tensor value = zetaOfPositive(s, where(isNegative, fraction, q)) + where(isNegative, negatives, 0);
  return where(eq(s, 1), kInfinity,
               where(lt(s, 1), kNan, where(le(q, 0) & eq(fraction, 0), kInfinity, value)));
}

Tensor polygamma(int64_t order, const Tensor& self) {
  if (order < 0) fail("the order must not be negative but is {}", order);
  const Tensor x = convert(self, DType::F64);
  const double factor = std::tgamma(order + 1) * (order % 2 == 0 ? -1 : 1);
  return convert(order == 0 ? digamma(x) : zeta(convert(order + 1, DType::F64), x) * factor,
                 floatType(self.dtype()));
}

}  // namespace

void addGammaOperators(OperatorTable& table) {
  addSpecial(table, "digamma", digamma).inPlace();
  addSpecial(table, "special_digamma", digamma);
  addSpecial(table, "special_psi", digamma);
  table.add("aten::polygamma(int n, Tensor self) -> Tensor", polygamma);
  table.add("aten::special_polygamma(int n, Tensor self) -> Tensor", polygamma);
  addSpecial(table, "special_zeta", "Tensor self, Tensor other", zeta);
  addSpecial(table, "special_zeta.self_scalar", "Scalar self, Tensor other", zeta);
  addSpecial(table, "special_zeta.other_scalar", "Tensor self, Scalar other", zeta);
}

}  // namespace ingot::ops
