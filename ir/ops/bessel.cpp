// Bessel functions of orders 0 and 1: power series near zero, and Hankel's expansions beyond. Their relative
// error is about 1e-8 where the two meet.
#include <numbers>

#include "ir/ops/series.h"

namespace ingot::ops {
namespace {

using std::numbers::pi;

constexpr double kFar = 9;
constexpr int kSeriesTerms = 28;
constexpr int kExpansionTerms = 18;

/// `(x/2)^n` times the sum of `(sign * x^2/4)^k / (k! (n+k)!)`, perhaps weighted by `digamma(k+1) +
/// digamma(n+k+1)`.
Tensor series(int order, const Tensor& x, double sign, bool weighted = false) {
  std::vector<double> coefficients;
  double term = 1;
  double weight = order - (2 * std::numbers::egamma);
  for (int k = 1; k <= kSeriesTerms; ++k) {
    coefficients.push_back(weighted ? term * weight : term);
    term /= k * (k + order);
    weight += (1.0 / k) + (1.0 / (k + order));
  }
  const Tensor total = polynomial(x * x * (sign / 4), coefficients);
  return order == 0 ? total : total * x / 2;
}

/// Every `step`-th coefficient of Hankel's expansion, from `first` on.
std::vector<double> hankel(int order, int first = 0, int step = 1) {
  std::vector<double> coefficients;
  double term = 1;
  for (int k = 0; k < kExpansionTerms; ++k) {
    if (k % step == first) coefficients.push_back(term);
    term *= ((4.0 * order * order) - (((2 * k) + 1) * ((2 * k) + 1))) / (8 * (k + 1));
  }
  return coefficients;
}

/// The first kind, or with a `lag` of a quarter turn the second.
Tensor wave(int order, const Tensor& x, double lag) {
  const Tensor phase = x - ((order * pi / 2) + (pi / 4) + lag);
  const Tensor square = -1 / (x * x);
  return sqrt((2 / pi) / x) * ((polynomial(square, hankel(order, 0, 2)) * cos(phase)) -
                               (polynomial(square, hankel(order, 1, 2)) / x * sin(phase)));
}

/// Order 1 is odd.
Tensor withParity(int order, const Tensor& ofMagnitude, const Tensor& x) {
  return order == 0 ? ofMagnitude : where(lt(x, 0), -ofMagnitude, ofMagnitude);
}

template <int kOrder>
Tensor firstKind(const Tensor& x) {
  return where(lt(abs(x), kFar), series(kOrder, x, -1), withParity(kOrder, wave(kOrder, abs(x), 0), x));
}

template <int kOrder>
Tensor secondKind(const Tensor& x) {
  Tensor near = (2 * series(kOrder, x, -1) * log(x / 2)) - series(kOrder, x, -1, true);
  if (kOrder == 1) near = near - (2 / x);
  return where(eq(x, 0), -kInfinity, where(lt(x, kFar), near / pi, wave(kOrder, x, pi / 2)));
}

template <int kOrder, bool kScaled>
Tensor modifiedFirstKind(const Tensor& x) {
  const Tensor size = abs(x);
  const Tensor near = series(kOrder, x, 1);
  const Tensor far = withParity(kOrder, polynomial(-1 / size, hankel(kOrder)) / sqrt(size * (2 * pi)), x);
  return where(lt(size, kFar), kScaled ? near * exp(-size) : near, kScaled ? far : far * exp(size));
}

template <int kOrder, bool kScaled>
Tensor modifiedSecondKind(const Tensor& x) {
  Tensor near = (series(kOrder, x, 1, true) / 2) - (log(x / 2) * series(kOrder, x, 1));
  if (kOrder == 1) near = (1 / x) - near;
  const Tensor far = polynomial(1 / x, hankel(kOrder)) * sqrt((pi / 2) / x);
  return where(eq(x, 0), kInfinity,
               where(lt(x, kFar), kScaled ? near * exp(x) : near, kScaled ? far : far * exp(-x)));
}

template <int kOrder>
void addOrder(OperatorTable& table) {
  addSpecial(table, fmt::format("special_bessel_j{}", kOrder), firstKind<kOrder>);
  addSpecial(table, fmt::format("special_bessel_y{}", kOrder), secondKind<kOrder>);
  addSpecial(table, fmt::format("special_i{}", kOrder), modifiedFirstKind<kOrder, false>);
  addSpecial(table, fmt::format("special_i{}e", kOrder), modifiedFirstKind<kOrder, true>);
  addSpecial(table, fmt::format("special_modified_bessel_i{}", kOrder), modifiedFirstKind<kOrder, false>);
  addSpecial(table, fmt::format("special_modified_bessel_k{}", kOrder), modifiedSecondKind<kOrder, false>);
  addSpecial(table, fmt::format("special_scaled_modified_bessel_k{}", kOrder),
             modifiedSecondKind<kOrder, true>, "x");
}

}  // namespace

void addBesselOperators(OperatorTable& table) {
  addOrder<0>(table);
  addOrder<1>(table);
  addSpecial(table, "i0", modifiedFirstKind<0, false>).inPlace();
  addSpecial(
      table, "special_spherical_bessel_j0",
      [](const Tensor& x) { return where(isInf(x), 0, where(eq(x, 0), 1, sin(x) / x)); }, "x");
}

}  // namespace ingot::ops
