// Powers of matrices, and matrices of powers.
#include "ir/ops/families.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensor matrixPower(const Tensor& self, int64_t exponent) {
  requireMinRank(self, 2);
  checkEqual(self.size(-2), self.size(-1), "the rows and the columns");
  if (exponent < 0) fail("a negative power needs an inverse, which is not supported");
  Tensor result;
  for (Tensor square = self; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = result.defined() ? matmul(result, square) : square;
    if (exponent > 1) square = matmul(square, square);
  }
  if (!result.defined())
    result = expanded(convert(eq(coordinate(self, -1), coordinate(self, -2)), self.dtype()), self.sizes());
  return fresh(result, MemoryFormat::Contiguous);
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
  table.add("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", vandermonde);
}

}  // namespace ingot::ops
