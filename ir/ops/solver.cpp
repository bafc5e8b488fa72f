// Linear systems, inverses and determinants, by LU and Cholesky factors.
#include "ir/ops/factorizations.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensor firstZeroPivot(const Lu& lu) { return firstFailure(eq(diagonalOf(lu.factors), 0)); }

Tensor requireSuccess(const Tensor& info, bool checks,
                      const std::string& message = "the matrix is singular") {
  if (checks) prim::assertTrue(~anyOf(ne(info, 0)), message);
  return info;
}

Tensor storedPivots(const Lu& lu) { return convert(lu.pivots + 1, DType::I32); }

Lu fromStored(const Tensor& factors, const Tensor& pivots) {
  return {.factors = wideMatrices(factors),
          .order = orderOfPivots(convert(pivots, DType::I64) - 1, factors.size(-2))};
}

Tensor withRowsFrom(const Tensor& x, const Tensor& order) {
  const Shape sizes =
      joined(broadcastShapes(batchOf(x), leadingSizes(order, order.rank() - 1)), trailingSizes(x, 2));
  return gather(expanded(x, sizes), -2, expanded(unsqueeze(order, -1), sizes));
}

/// Solves with the factored matrix or with its transpose, standing on the left of the unknowns or on their
/// right.
Tensor solveFactored(const Lu& lu, const Tensor& given, bool left = true, bool adjoint = false) {
  Tensor x = left ? given : transposed(given);
  require(isEqual(x.size(-2), lu.factors.size(-1)), "sizes {} and {} do not make a linear system",
          toString(lu.factors.sizes()), toString(given.sizes()));
  if (left != adjoint) {
    x = solveTriangular(lu.factors, solveTriangular(lu.factors, withRowsFrom(x, lu.order), false, true),
                        true);
  } else {
    const Tensor factors = transposed(lu.factors);
    x = withRowsFrom(solveTriangular(factors, solveTriangular(factors, x, false), true, true),
                     prim::sort(lu.order, lu.order.rank() - 1, false));
  }
  return left ? x : transposed(x);
}

Tensors factor(const Tensor& self, bool pivots, bool checks) {
  if (!pivots) fail("LU factors without pivoting are not supported");
  const Lu lu = factorLu(wideMatrices(self));
  return {narrowedLike(lu.factors, self), storedPivots(lu), requireSuccess(firstZeroPivot(lu), checks)};
}

Tensors unpacked(const Lu& lu, const Tensor& like) {
  const Tensor& x = lu.factors;
  const Sym steps = min(x.size(-2), x.size(-1));
  const Tensor lower =
      where(gt(rowsOf(x), columnsOf(x)), x, convert(eq(rowsOf(x), columnsOf(x)), DType::F64));
  return {narrowedLike(eq(rowsOf(x), unsqueeze(lu.order, -2)), like),
          narrowedLike(narrow(lower, -1, 0, steps), like),
          narrowedLike(narrow(where(le(rowsOf(x), columnsOf(x)), x, 0), -2, 0, steps), like)};
}

Tensors unpack(const Tensor& factors, const Tensor& pivots, bool wantsTriangles, bool wantsPivots) {
  Tensors all = unpacked(fromStored(factors, pivots), factors);
  for (size_t i = 0; i < all.size(); ++i) {
    if (!(i == 0 ? wantsPivots : wantsTriangles))
      all[i] = prim::full({0}, 0, factors.dtype(), factors.device());
  }
  return all;
}

Tensors solve(const Tensor& matrix, const Tensor& right, bool left, bool checks) {
  requireSameType(matrix, "A", right, "B");
  const Lu lu = factorLu(wideSquares(matrix, "A"));
  const bool isVector = right.rank() == 1 || right.sizes() == leadingSizes(matrix, matrix.rank() - 1);
  const Tensor x = solveFactored(lu, wideMatrices(isVector ? unsqueeze(right, -1) : right, "B"), left);
  return {narrowedLike(isVector ? select(x, -1, 0) : x, matrix), narrowedLike(lu.factors, matrix),
          storedPivots(lu), requireSuccess(firstZeroPivot(lu), checks)};
}

Tensors invert(const Tensor& self, bool checks) {
  const Lu lu = factorLu(wideSquares(self));
  return {narrowedLike(solveFactored(lu, identityLike(lu.factors, self.size(-1), self.size(-1))), self),
          requireSuccess(firstZeroPivot(lu), checks)};
}

Tensor inverse(const Tensor& self) { return invert(self, true)[0]; }

/// The numbers whose product is the determinant.
Tensor signedPivots(const Lu& lu) {
  return where(eq(lu.pivots, coordinate(lu.pivots, -1)), diagonalOf(lu.factors), -diagonalOf(lu.factors));
}

Tensor productOfRows(const Tensor& x) { return call("aten.prod.dim_int", {x, -1}).toTensor(); }

Tensors determinant(const Tensor& self) {
  const Lu lu = factorLu(wideSquares(self));
  return {narrowedLike(productOfRows(signedPivots(lu)), self), narrowedLike(lu.factors, self),
          storedPivots(lu)};
}

Tensors logDeterminant(const Tensor& self) {
  const Lu lu = factorLu(wideSquares(self));
  const Tensor pivots = signedPivots(lu);
  return {narrowedLike(productOfRows(call("aten.sign.default", {pivots}).toTensor()), self),
          narrowedLike(sum(log(abs(pivots)), {-1}), self), narrowedLike(lu.factors, self), storedPivots(lu)};
}

Tensors firstTwo(const Tensors& all) { return {all[0], all[1]}; }

Tensors cholesky(const Tensor& self, bool upper, bool checks) {
  const Tensor x = wideSquares(self);
  const Tensor lower = factorCholesky(upper ? transposed(x) : x);
  return {
      narrowedLike(upper ? transposed(lower) : lower, self),
      requireSuccess(firstFailure(~gt(diagonalOf(lower), 0)), checks, "the matrix is not positive-definite")};
}

Tensor solveCholesky(const Tensor& right, const Tensor& factor, bool upper) {
  const Tensor lower = upper ? transposed(wideSquares(factor)) : wideSquares(factor);
  return narrowedLike(
      solveTriangular(transposed(lower), solveTriangular(lower, wideMatrices(right), false), true), right);
}

Tensor triangular(const Tensor& matrix, const Tensor& right, bool upper, bool left, bool hasUnitDiagonal) {
  requireSameType(matrix, "A", right, "B");
  const Tensor a = wideSquares(matrix, "A");
  const Tensor b = wideMatrices(right, "B");
  return narrowedLike(
      left ? solveTriangular(a, b, upper, hasUnitDiagonal)
           : transposed(solveTriangular(transposed(a), transposed(b), !upper, hasUnitDiagonal)),
      matrix);
}

Tensor invertTensor(const Tensor& self, int64_t split) {
  if (split < 1 || split > self.rank()) fail("ind must be from 1 to {} but is {}", self.rank(), split);
  const Shape front = leadingSizes(self, split);
  const Shape back = trailingSizes(self, self.rank() - split);
  return reshaped(inverse(reshaped(self, {product(front), product(back)})), joined(back, front));
}

Tensor solveTensor(const Tensor& self, const Tensor& right, const std::optional<Dims>& last) {
  const Dims dims = last.value_or(Dims());
  const Tensor x = call("aten.movedim.intlist", {self, dims, dimRange(-std::ssize(dims), 0)}).toTensor();
  const Shape sizes = trailingSizes(x, x.rank() - right.rank());
  return reshaped(solve(reshaped(x, {right.numel(), product(sizes)}), flatten(right), true, true)[0], sizes);
}

void addLu(OperatorTable& table) {
  table.add(
      "aten::linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor LU, "
      "Tensor pivots, Tensor info)",
      factor);
  table.add(
      "aten::_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, Tensor "
      "pivots, Tensor info)",
      [](const Tensor& x, bool pivots, Ignored /*checks*/) { return factor(x, pivots, false); });
  table.add("aten::linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
            [](const Tensor& x, bool pivots) { return firstTwo(factor(x, pivots, true)); });
  table.add("aten::linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)",
            [](const Tensor& x, bool pivots) {
              if (!pivots) fail("LU factors without pivoting are not supported");
              return unpacked(factorLu(wideMatrices(x)), x);
            });
  table.add(
      "aten::lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) -> "
      "(Tensor P, Tensor L, Tensor U)",
      unpack);
  table.add(
      "aten::linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> "
      "Tensor",
      [](const Tensor& factors, const Tensor& pivots, const Tensor& right, bool left, bool adjoint) {
        return narrowedLike(solveFactored(fromStored(factors, pivots), wideMatrices(right), left, adjoint),
                            right);
      });
  table.add("aten::lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor",
            [](const Tensor& right, const Tensor& factors, const Tensor& pivots) {
              return narrowedLike(solveFactored(fromStored(factors, pivots), wideMatrices(right)), right);
            });
}

void addDeterminants(OperatorTable& table) {
  table.add("aten::_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)", determinant);
  table.add("aten::_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)",
            logDeterminant);
  for (const std::string_view head : {"linalg_{}(Tensor A)", "{}(Tensor self)"}) {
    table.add(fmt::format("aten::{} -> Tensor", fmt::format(fmt::runtime(head), "det")),
              [](const Tensor& x) { return determinant(x)[0]; });
    table.add(fmt::format("aten::{} -> (Tensor sign, Tensor logabsdet)",
                          fmt::format(fmt::runtime(head), "slogdet")),
              [](const Tensor& x) { return firstTwo(logDeterminant(x)); });
  }
  addUnary(table, "logdet", [](const Tensor& x) {
    const Tensors parts = logDeterminant(x);
    return where(lt(parts[0], 0), kNan, parts[1]);
  });
}

}  // namespace

void addSolverOperators(OperatorTable& table) {
  addLu(table);
  addDeterminants(table);
  table.add(
      "aten::_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor "
      "result, Tensor LU, Tensor pivots, Tensor info)",
      solve);
  table.add(
      "aten::linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor "
      "result, Tensor info)",
      [](const Tensor& a, const Tensor& b, bool left, bool checks) {
        const Tensors all = solve(a, b, left, checks);
        return Tensors{all[0], all[3]};
      });
  table.add("aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor",
            [](const Tensor& a, const Tensor& b, bool left) { return solve(a, b, left, true)[0]; });
  table.add("aten::linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
            invert);
  table.add("aten::linalg_inv(Tensor A) -> Tensor", inverse);
  addUnary(table, "inverse", inverse);
  table.add("aten::linalg_tensorinv(Tensor self, int ind=2) -> Tensor", invertTensor);
  table.add("aten::linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor", solveTensor);
  table.add("aten::_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()",
            [](const Tensor& info, const std::string& name, Ignored /*isMatrix*/) {
              requireSuccess(info, true, name + " could not factor the matrix");
            });
  table.add(
      "aten::linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, "
      "Tensor info)",
      cholesky);
  table.add("aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor",
            [](const Tensor& x, bool upper) { return cholesky(x, upper, true)[0]; });
  table.add("aten::cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor", solveCholesky);
  table.add("aten::cholesky_inverse(Tensor self, bool upper=False) -> Tensor",
            [](const Tensor& x, bool upper) {
              requireSuccess(eq(diagonalOf(x), 0), true);
              return solveCholesky(identityLike(x, x.size(-1), x.size(-1)), x, upper);
            });
  table.add(
      "aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool "
      "unitriangular=False) -> Tensor",
      triangular);
  table.add(
      "aten::triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool "
      "unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)",
      [](const Tensor& right, const Tensor& matrix, bool upper, bool transposes, bool hasUnitDiagonal) {
        const Tensor x = triangular(transposes ? transposed(matrix) : matrix, right, upper != transposes,
                                    true, hasUnitDiagonal);
        return Tensors{x, fresh(expanded(matrix, joined(batchOf(x), trailingSizes(matrix, 2))))};
      });
}

}  // namespace ingot::ops
