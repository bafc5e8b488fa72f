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

/// Power series near zero, and asymptotic expansions beyond.
Tensor airy(const Tensor& x) {
  std::vector<double> even = {0.355028053887817239};
  std::vector<double> odd = {-0.258819403792806798};
  std::vector<double> expansion = {1};
  std::array<std::vector<double>, 2> alternating = {{{1}, {}}};
  for (int k = 1; k < 30; ++k) {
    even.push_back(even.back() / (3 * k * ((3 * k) - 1)));
    odd.push_back(odd.back() / (3 * k * ((3 * k) + 1)));
    if (k >= 18) continue;
    expansion.push_back(expansion.back() * ((6 * k) - 5) * ((6 * k) - 3) * ((6 * k) - 1) /
                        (216.0 * k * ((2 * k) - 1)));
    alternating.at(k % 2).push_back(expansion.back());
  }
  const Tensor phase = abs(x) * sqrt(abs(x)) * (2.0 / 3);
  const Tensor height = std::numbers::inv_sqrtpi / sqrt(sqrt(abs(x)));
  const Tensor step = -1 / (phase * phase);
  const Tensor waves = (cos(phase - (std::numbers::pi / 4)) * polynomial(step, alternating[0])) +
                       (sin(phase - (std::numbers::pi / 4)) * polynomial(step, alternating[1]) / phase);
  const Tensor decay = exp(-phase) / 2 * polynomial(-1 / phase, expansion);
  const Tensor near = polynomial(x * x * x, even) + (x * polynomial(x * x * x, odd));
  return where(isInf(x), kNan, where(lt(x, -7), height * waves, where(gt(x, 5.5), height * decay, near)));
}

}  // namespace

void addBesselOperators(OperatorTable& table) {
  addSpecial(table, "special_airy_ai", airy, "x");
  addOrder<0>(table);
  addOrder<1>(table);
  addSpecial(table, "i0", modifiedFirstKind<0, false>).inPlace();
  addSpecial(
      table, "special_spherical_bessel_j0",
      [](const Tensor& x) { return where(isInf(x), 0, where(eq(x, 0), 1, sin(x) / x)); }, "x");
}

}  // namespace ingot::ops
