// Powers of matrices, and matrices of powers.
#include <numbers>

#include "ir/ops/factorizations.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensor matrixPower(const Tensor& self, int64_t exponent) {
  requireMinRank(self, 2);
  checkEqual(self.size(-2), self.size(-1), "the rows and the columns");
  const Tensor base = exponent < 0 ? call("aten.linalg_inv.default", {self}).toTensor() : self;
  exponent = std::abs(std::max(exponent, -kUnbounded));
  Tensor result;
  for (Tensor square = base; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = result.defined() ? matmul(result, square) : square;
    if (exponent > 1) square = matmul(square, square);
  }
  if (!result.defined())
    result = expanded(convert(eq(coordinate(self, -1), coordinate(self, -2)), self.dtype()), self.sizes());
  return fresh(result, MemoryFormat::Contiguous);
}

/// A Taylor series of the matrix over a power of two, squared as often.
Tensor matrixExponential(const Tensor& self) {
  static constexpr int kTerms = 16;
  const Tensor x = wideSquares(widen(self));
  if (x.numel() == 0) return fresh(self);
  const Tensor norm = amax(sum(abs(x), {-2}, true), {-1}, true);
  const Tensor halvings =
      where(gt(norm, 0.5) & lt(norm, kInfinity), floor(log(norm) / std::numbers::ln2) + 2, 0);
  const Tensor identity = identityLike(x, x.size(-1), x.size(-1));
  const Tensor series =
      loopFor(kTerms, {identity}, {x * pow(0.5, halvings), identity}, [](const Tensor& i, const Tensors& v) {
        return Tensors{v[2] + (prim::matmul(v[1], v[0]) / (kTerms - i))};
      })[0];
  const auto square = [](const Tensor& i, const Tensors& v) {
    return Tensors{where(lt(i, v[1]), prim::matmul(v[0], v[0]), v[0])};
  };
  return narrowedLike(loopFor(convert(amax(halvings), DType::I64), {series}, {halvings}, square)[0], self);
}

Tensor vandermonde(const Tensor& x, const std::optional<Sym>& columns) {
  const Tensor rows = withRank(convert(x, sumType(x.dtype())), 1);
  const Tensor exponents = prim::iota(columns.value_or(rows.size(-1)), x.device());
  return prim::scan(where(eq(exponents, 0), 1, unsqueeze(rows, -1)), Combiner::Prod, rows.rank());
}

}  // namespace

void addMatrixOperators(OperatorTable& table) {
  table.add("aten::linalg_matrix_power(Tensor self, int n) -> Tensor", matrixPower);
  table.add("aten::matrix_power(Tensor self, int n) -> Tensor", matrixPower);
  addUnary(table, "linalg_matrix_exp", matrixExponential);
  addUnary(table, "matrix_exp", matrixExponential);
  table.add("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", vandermonde);
}

}  // namespace ingot::ops
