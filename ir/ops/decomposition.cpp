// QR, eigenvalues and singular values, and what is built on them.
#include "ir/ops/factorizations.h"

namespace ingot::ops {
namespace {

Tensor emptyLike(const Tensor& like, const Shape& sizes = {0}) {
  return prim::full(sizes, 0, like.dtype(), like.device());
}

Tensors qr(const Tensor& self, const std::string& mode) {
  if (mode != "reduced" && mode != "complete" && mode != "r")
    fail("mode must be 'reduced', 'complete' or 'r' but is '{}'", mode);
  const Reflectors factors = factorQr(wideMatrices(self));
  const Tensor& x = factors.vectors;
  const Sym inner = mode == "complete" ? x.size(-2) : min(x.size(-2), x.size(-1));
  return {
      mode == "r" ? emptyLike(self) : narrowedLike(factors.times(identityLike(x, x.size(-2), inner)), self),
      narrowedLike(narrow(where(le(rowsOf(x), columnsOf(x)), x, 0), -2, 0, inner), self)};
}

Tensor householderProduct(const Tensor& vectors, const Tensor& scales) {
  const Reflectors factors{wideMatrices(vectors), convert(scales, DType::F64)};
  return narrowedLike(factors.times(identityLike(factors.vectors, vectors.size(-2), vectors.size(-1))),
                      vectors);
}

Tensor multiplyByQ(const Tensor& vectors, const Tensor& scales, const Tensor& other, bool left,
                   bool transposes) {
  const Reflectors factors{wideMatrices(vectors), convert(scales, DType::F64)};
  const Tensor x = wideMatrices(other);
  return narrowedLike(
      left ? factors.times(x, transposes) : transposed(factors.times(transposed(x), !transposes)), other);
}

Tensors eigen(const Tensor& self, const std::string& triangle, bool wantsVectors) {
  const Tensors both = factorSymmetric(symmetric(wideSquares(self), triangle == "U" || triangle == "u"));
  return {narrowedLike(both[0], self), wantsVectors ? narrowedLike(both[1], self) : emptyLike(self)};
}

Tensor valuesOf(const Tensor& self) {
  return narrowedLike(singularValues(wideMatrices(self), self.dtype()), self);
}

Tensors svd(const Tensor& self, bool isFull, bool wantsVectors, Ignored /*driver*/) {
  if (!wantsVectors) return {emptyLike(self), valuesOf(self), emptyLike(self)};
  const Svd factors = factorSvd(wideMatrices(self), self.dtype(), isFull);
  return {narrowedLike(factors.left, self), narrowedLike(factors.values, self),
          narrowedLike(transposed(factors.right), self)};
}

Tensors svdWithColumns(const Tensor& self, bool isReduced, bool wantsVectors) {
  const Tensors all = svd(self, !isReduced, wantsVectors, {});
  if (wantsVectors) return {all[0], all[1], transposed(all[2])};
  const auto zeros = [&](const Sym& size) { return emptyLike(self, joined(batchOf(self), {size, size})); };
  return {zeros(self.size(-2)), all[1], zeros(self.size(-1))};
}

/// `left * diag(values) * transposed(right)`.
Tensor recomposed(const Tensor& left, const Tensor& values, const Tensor& right) {
  return prim::matmul(left * unsqueeze(values, -2), transposed(right));
}

/// Which of the descending singular values of `self` count. Either tolerance may be undefined.
Tensor significant(const Tensor& self, const Tensor& values, const Tensor& absolute, const Tensor& relative) {
  const double precision = self.dtype() == DType::F64 ? 0x1p-52 : 0x1p-23;
  const auto perMatrix = [](const Tensor& tolerance) {
    return unsqueeze(convert(tolerance, DType::F64), -1);
  };
  const Tensor least = perMatrix(absolute.defined() ? absolute : 0);
  const Tensor share = relative.defined()
                           ? perMatrix(relative)
                           : where(gt(least, 0), 0, perMatrix(max(self.size(-2), self.size(-1))) * precision);
  if (values.size(-1) == 0) return gt(values, least);
  return gt(values, maximum(least, share * narrow(values, -1, 0, 1)));
}

Tensor asGiven(const Tensor& self, bool isSymmetric) {
  return isSymmetric ? symmetric(wideSquares(self), false) : wideMatrices(self);
}

Tensor pseudoinverse(const Tensor& self, const Tensor& absolute, const Tensor& relative, bool isSymmetric) {
  const Svd factors = factorSvd(asGiven(self, isSymmetric), self.dtype());
  const Tensor inverses = where(significant(self, factors.values, absolute, relative), 1 / factors.values, 0);
  return narrowedLike(recomposed(factors.right, inverses, factors.left), self);
}

Tensor rank(const Tensor& self, const Tensor& absolute, const Tensor& relative, bool isSymmetric) {
  return sum(significant(self, singularValues(asGiven(self, isSymmetric), self.dtype()), absolute, relative),
             {-1});
}

Tensor condition(const Tensor& self, const Arg& order) {
  if (order.isNone() || (!order.is<std::string>() && std::abs(order.toDouble()) == 2)) {
    if (self.numel() == 0) return emptyLike(self, batchOf(self));
    const Tensor values = singularValues(wideMatrices(self), self.dtype());
    const Tensor ratio = select(values, -1, 0) / select(values, -1, -1);
    return narrowedLike(order.isNone() || order.toDouble() > 0 ? ratio : 1 / ratio, self);
  }
  const auto norm = [&](const Tensor& x) {
    return call(order.is<std::string>() ? "aten.linalg_matrix_norm.str_ord"
                                        : "aten.linalg_matrix_norm.default",
                {x, order})
        .toTensor();
  };
  const Tensors inverse = call("aten.linalg_inv_ex.default", {self}).toTensors();
  const Tensor isSingular = ne(inverse[1], 0);
  return where(isSingular, kInfinity,
               norm(self) * norm(where(unsqueeze(unsqueeze(isSingular, -1), -1), 0, inverse[0])));
}

void addTolerant(OperatorTable& table) {
  for (const std::string_view type : {"tensor", "float"}) {
    const std::string rest = fmt::format("*, {0}? atol=None, {0}? rtol=None, bool hermitian=False) -> Tensor",
                                         type == "tensor" ? "Tensor" : type);
    table.add(fmt::format("aten::linalg_pinv.atol_rtol_{}(Tensor self, {}", type, rest), pseudoinverse);
    table.add(fmt::format("aten::linalg_matrix_rank.atol_rtol_{}(Tensor {}, {}", type,
                          type == "tensor" ? "input" : "self", rest),
              rank);
  }
  const auto byShare = [](const Tensor& x, const Tensor& share, bool isSymmetric) {
    return pseudoinverse(x, {}, share, isSymmetric);
  };
  const auto byLeast = [](const Tensor& x, const Tensor& least, bool isSymmetric) {
    return rank(x, least, 0, isSymmetric);
  };
  table.add("aten::linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor", byShare);
  table.add("aten::linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor",
            byShare);
  table.add("aten::pinverse(Tensor self, float rcond=1.0000000000000001e-15) -> Tensor",
            [](const Tensor& x, const Tensor& share) { return pseudoinverse(x, {}, share, false); });
  table.add("aten::linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor", byLeast);
  table.add("aten::linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor",
            byLeast);
}

}  // namespace

void addDecompositionOperators(OperatorTable& table) {
  addTolerant(table);
  table.add("aten::linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)", qr);
  table.add("aten::geqrf(Tensor self) -> (Tensor a, Tensor tau)", [](const Tensor& x) {
    const Reflectors factors = factorQr(wideMatrices(x));
    return Tensors{narrowedLike(factors.vectors, x), narrowedLike(factors.scales, x)};
  });
  table.add("aten::linalg_householder_product(Tensor input, Tensor tau) -> Tensor", householderProduct);
  table.add("aten::orgqr(Tensor self, Tensor input2) -> Tensor", householderProduct);
  table.add(
      "aten::ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> "
      "Tensor",
      multiplyByQ);
  table.add(
      "aten::_linalg_eigh(Tensor A, str UPLO=\"L\", bool compute_v=True) -> (Tensor eigenvalues, Tensor "
      "eigenvectors)",
      eigen);
  table.add("aten::linalg_eigh(Tensor self, str UPLO=\"L\") -> (Tensor eigenvalues, Tensor eigenvectors)",
            [](const Tensor& x, const std::string& triangle) { return eigen(x, triangle, true); });
  table.add("aten::linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor",
            [](const Tensor& x, const std::string& triangle) { return eigen(x, triangle, false)[0]; });
  addUnary(table, "linalg_matrix_sqrth", [](const Tensor& x) {
    const Tensors both = factorSymmetric(symmetric(wideSquares(x), false));
    return narrowedLike(recomposed(both[1], sqrt(maximum(both[0], 0)), both[1]), x);
  });
  table.add(
      "aten::_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, str? driver=None) -> "
      "(Tensor U, Tensor S, Tensor Vh)",
      svd);
  table.add(
      "aten::linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, "
      "Tensor Vh)",
      [](const Tensor& x, bool isFull, Ignored driver) { return svd(x, isFull, true, driver); });
  table.add("aten::svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)",
            svdWithColumns);
  table.add("aten::linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor",
            [](const Tensor& x, Ignored /*driver*/) { return valuesOf(x); });
  table.add("aten::linalg_polar(Tensor A) -> (Tensor U, Tensor H)", [](const Tensor& x) {
    const Svd factors = factorSvd(wideMatrices(x), x.dtype());
    return Tensors{narrowedLike(prim::matmul(factors.left, transposed(factors.right)), x),
                   narrowedLike(recomposed(factors.right, factors.values, factors.right), x)};
  });
  table.add("aten::linalg_cond(Tensor self, Scalar? p=None) -> Tensor", condition);
  table.add("aten::linalg_cond.p_str(Tensor self, str p) -> Tensor", condition);
}

}  // namespace ingot::ops
