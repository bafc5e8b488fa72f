// Pointwise functions that take as many steps as their hardest element needs.
#include "ir/ops/loops.h"
#include "ir/ops/series.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensors broadcastTogether(const Tensor& a, const Tensor& b) {
  const Shape sizes = broadcastShapes(a.sizes(), b.sizes());
  return {expanded(a, sizes), expanded(b, sizes)};
}

Tensor greatestCommonDivisor(const Tensor& a, const Tensor& b) {
  // Euclid's algorithm takes longest on Fibonacci numbers, of which 64 bits hold fewer than this.
  constexpr int kMostSteps = 96;
  const DType type = resultType({a, b});
  if (!isInteger(type)) fail("a common divisor needs integers but got {}", torchName(type));
  const Tensors start = broadcastTogether(abs(convert(a, type)), abs(convert(b, type)));
  return loopWhile(kMostSteps, start, {}, [type](const Tensor&, const Tensors& v) {
    const Tensor isDone = eq(v[1], 0);
    const Tensor rest = prim::map(ScalarOp::Rem, {v[0], where(isDone, 1, v[1])}, type);
    return Tensors{where(isDone, v[0], v[1]), rest, anyOf(ne(rest, 0))};
  })[0];
}

Tensor leastCommonMultiple(const Tensor& a, const Tensor& b) {
  const Tensor divisor = greatestCommonDivisor(a, b);
  return abs(prim::map(ScalarOp::Div, {convert(a, divisor.dtype()), where(eq(divisor, 0), 1, divisor)},
                       divisor.dtype()) *
             b);
}

/// The regularized incomplete gamma function: a series for the lower one, and a continued fraction, by
/// Lentz's method, for the upper one, each on the side of `x = a + 1` where it converges quickly.
template <bool kUpper>
Tensor incompleteGamma(const Tensor& order, const Tensor& limit) {
  constexpr int kMostTerms = 1 << 24;
  constexpr double kPrecision = 0x1p-52;
  const Tensors given = broadcastTogether(order, limit);
  const Tensor isOrdinary =
      gt(given[0], 0) & gt(given[1], 0) & lt(given[0], kInfinity) & lt(given[1], kInfinity);
  const Tensor a = where(isOrdinary, given[0], 1);
  const Tensor x = where(isOrdinary, given[1], 1);
  const Tensor sums = lt(x, a + 1);
  const Tensor first = 1 / where(sums, a, x + 1 - a);
  // The total, the latest term or the ratio of denominators, and the ratio of numerators.
  const Tensors done = loopWhile(
      kMostTerms, {first, first, fullLike(x, 1e300)}, {a, x, sums}, [](const Tensor& step, const Tensors& v) {
        const Tensor n = convert(step + 1, DType::F64);
        const Tensor term = v[1] * v[4] / (v[3] + n);
        const Tensor numerator = n * (v[3] - n);
        const Tensor denominator = v[4] + 1 - v[3] + (2 * n);
        const Tensor below = 1 / (denominator + (numerator * v[1]));
        const Tensor above = denominator + (numerator / v[2]);
        const Tensor total = where(v[5], v[0] + term, v[0] * above * below);
        return Tensors{total, where(v[5], term, below), above,
                       anyOf(gt(abs(total - v[0]), abs(total) * (4 * kPrecision)))};
      });
  const Tensor share = done[0] * exp((a * log(x)) - x - apply(ScalarOp::Lgamma, a));
  const Tensor lowerAtEdge = convert(eq(given[0], 0) | isInf(given[1]), DType::F64);
  const Tensor isUndefined = ~(ge(given[0], 0) & ge(given[1], 0)) | eq(given[0], given[1]);
  return where(isOrdinary, where(kUpper ? ~sums : sums, share, 1 - share),
               where(isUndefined, kNan, kUpper ? 1 - lowerAtEdge : lowerAtEdge));
}

/// The member of degree `k + 1`, from those of degrees `k` and `k - 1`.
using Recurrence = Tensor (*)(const Tensor& x, const Tensor& k, const Tensor& last, const Tensor& before);

Tensor hermite(const Tensor& x, const Tensor& k, const Tensor& last, const Tensor& before) {
  return 2 * ((x * last) - (k * before));
}
Tensor probabilistsHermite(const Tensor& x, const Tensor& k, const Tensor& last, const Tensor& before) {
  return (x * last) - (k * before);
}
Tensor laguerre(const Tensor& x, const Tensor& k, const Tensor& last, const Tensor& before) {
  return ((((2 * k) + 1 - x) * last) - (k * before)) / (k + 1);
}
Tensor legendre(const Tensor& x, const Tensor& k, const Tensor& last, const Tensor& before) {
  return ((((2 * k) + 1) * x * last) - (k * before)) / (k + 1);
}

template <Recurrence kNext>
Tensor orthogonalPolynomial(const Tensor& point, const Tensor& wanted) {
  const Tensors given = broadcastTogether(point, convert(wanted, DType::I64));
  const Tensors start = {fullLike(given[0], 1), fullLike(given[0], 0)};
  const Tensor value = loopWhile(kUnbounded, start, given, [](const Tensor& k, const Tensors& v) {
    const Tensor grows = lt(k, v[3]);
    const Tensor next =
        where(grows, kNext(v[2], convert(k, DType::F64), v[0], where(eq(k, 0), 0, v[1])), v[0]);
    return Tensors{next, v[0], anyOf(lt(k + 1, v[3]) & ~isNan(next))};
  })[0];
  return where(lt(given[1], 0), 0, value);
}

template <Recurrence kNext>
void addPolynomial(OperatorTable& table, std::string_view name) {
  addSpecial(table, fmt::format("special_{}", name), "Tensor x, Tensor n", orthogonalPolynomial<kNext>);
  addSpecial(table, fmt::format("special_{}.x_scalar", name), "Scalar x, Tensor n",
             orthogonalPolynomial<kNext>);
  addSpecial(table, fmt::format("special_{}.n_scalar", name), "Tensor x, Scalar n",
             orthogonalPolynomial<kNext>);
}

}  // namespace

void addIterativeOperators(OperatorTable& table) {
  addBinary(table, "gcd", greatestCommonDivisor).inPlace();
  addBinary(table, "lcm", leastCommonMultiple).inPlace();
  for (const std::string_view name : {"igamma", "special_gammainc"}) {
    addSpecial(table, name, "Tensor self, Tensor other", incompleteGamma<false>);
    addSpecial(table, fmt::format("{}c", name), "Tensor self, Tensor other", incompleteGamma<true>);
  }
  addPolynomial<hermite>(table, "hermite_polynomial_h");
  addPolynomial<probabilistsHermite>(table, "hermite_polynomial_he");
  addPolynomial<laguerre>(table, "laguerre_polynomial_l");
  addPolynomial<legendre>(table, "legendre_polynomial_p");
}

}  // namespace ingot::ops
