// Chebyshev's polynomials, whose closed forms need no loop over the degree.
#include "ir/ops/series.h"

namespace ingot::ops {
namespace {

Tensor withParity(const Tensor& ofMagnitude, const Tensor& x, const Tensor& degree) {
  return where(lt(x, 0) & ne(degree % 2, 0), -ofMagnitude, ofMagnitude);
}

Tensor firstKind(const Tensor& x, const Tensor& degree) {
  const Tensor inside = cos(degree * apply(ScalarOp::Acos, abs(x)));
  const Tensor outside = apply(ScalarOp::Cosh, degree * apply(ScalarOp::Acosh, abs(x)));
  return withParity(where(le(abs(x), 1), inside, outside), x, degree);
}

Tensor secondKind(const Tensor& x, const Tensor& degree) {
  const Tensor angle = apply(ScalarOp::Acos, abs(x));
  const Tensor area = apply(ScalarOp::Acosh, abs(x));
  const Tensor inside = sin((degree + 1) * angle) / sin(angle);
  const Tensor outside = apply(ScalarOp::Sinh, (degree + 1) * area) / apply(ScalarOp::Sinh, area);
  return withParity(where(eq(abs(x), 1), degree + 1, where(lt(abs(x), 1), inside, outside)), x, degree);
}

Tensor thirdKind(const Tensor& x, const Tensor& degree) {
  return secondKind(x, degree) - secondKind(x, degree - 1);
}
Tensor fourthKind(const Tensor& x, const Tensor& degree) {
  return secondKind(x, degree) + secondKind(x, degree - 1);
}

using Polynomial = Tensor (*)(const Tensor& x, const Tensor& degree);

template <Polynomial kKind, bool kShifted>
Tensor evaluate(const Tensor& x, const Tensor& wanted) {
  const Tensor degree = apply(ScalarOp::Trunc, wanted);
  return where(lt(degree, 0), 0, where(eq(degree, 0), 1, kKind(kShifted ? (2 * x) - 1 : x, degree)));
}

template <Polynomial kKind>
void addKind(OperatorTable& table, char letter) {
  using Overload = std::pair<std::string_view, std::string_view>;
  for (const auto& [overload, parameters] :
       {Overload("", "Tensor x, Tensor n"), Overload(".x_scalar", "Scalar x, Tensor n"),
        Overload(".n_scalar", "Tensor x, Scalar n")}) {
    addSpecial(table, fmt::format("special_chebyshev_polynomial_{}{}", letter, overload), parameters,
               evaluate<kKind, false>);
    addSpecial(table, fmt::format("special_shifted_chebyshev_polynomial_{}{}", letter, overload), parameters,
               evaluate<kKind, true>);
  }
}

}  // namespace

void addPolynomialOperators(OperatorTable& table) {
  addKind<firstKind>(table, 't');
  addKind<secondKind>(table, 'u');
  addKind<thirdKind>(table, 'v');
  addKind<fourthKind>(table, 'w');
}

}  // namespace ingot::ops
