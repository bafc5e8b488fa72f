// The matrix factorizations that linear algebra is built on. All take and give batches of f64 matrices, and
// run as loops whose trips work on the whole batch.
#pragma once

#include "ir/ops/loops.h"

namespace ingot::ops {

/// An f32 or f64 argument as f64 matrices.
Tensor wideMatrices(const Tensor& x, std::string_view role = "the input");
Tensor wideSquares(const Tensor& x, std::string_view role = "the input");
/// A result, in the dtype of `like` and a storage of its own.
inline Tensor narrowedLike(const Tensor& result, const Tensor& like) {
  return fresh(convert(result, like.dtype()));
}

inline Tensor transposed(const Tensor& x) { return transpose(x, -2, -1); }
inline Tensor diagonalOf(const Tensor& x) { return diagonal(x, 0, -2, -1); }
inline Tensor rowsOf(const Tensor& x) { return coordinate(x, -2); }
inline Tensor columnsOf(const Tensor& x) { return coordinate(x, -1); }
inline Shape batchOf(const Tensor& x) { return leadingSizes(x, x.rank() - 2); }
/// Has the batch of `like`.
Tensor identityLike(const Tensor& like, const Sym& rows, const Sym& columns);
/// Mirrors the upper or the lower triangle.
Tensor symmetric(const Tensor& x, bool upper);
/// For each row of Bools, the position of the first true one counted from 1, or 0: LAPACK's `info`, as i32.
Tensor firstFailure(const Tensor& fails);

struct Lu {
  /// Both triangles, without the lower one's diagonal of ones.
  Tensor factors;
  /// The row that each step exchanged with its own.
  Tensor pivots;
  /// The original place of each row.
  Tensor order;
};
/// Gaussian elimination with partial pivoting.
Lu factorLu(const Tensor& x);
Tensor orderOfPivots(const Tensor& pivots, const Sym& rows);
/// Solves `x * result = right`. The batches broadcast.
Tensor solveTriangular(const Tensor& x, const Tensor& right, bool upper, bool hasUnitDiagonal = false);

/// Reads the lower triangle. From a pivot that is not positive on, the diagonal is not either.
Tensor factorCholesky(const Tensor& x);

/// Householder reflectors below the diagonal and R on and above it, and each reflector's scale, as LAPACK has
/// them.
struct Reflectors {
  Tensor vectors;
  Tensor scales;

  /// `Q * x`, or with the transpose of Q.
  Tensor times(const Tensor& x, bool transposes = false) const;
};
Reflectors factorQr(const Tensor& x);

/// `x = left * diag(values) * transposed(right)`, with descending values.
struct Svd {
  Tensor left;
  Tensor values;
  Tensor right;
};
/// `precision` is the dtype that the results are for. With `isFull`, both sets of vectors are square.
Svd factorSvd(const Tensor& x, DType precision, bool isFull = false);
Tensor singularValues(const Tensor& x, DType precision);
/// A symmetric matrix's ascending eigenvalues, and the vectors as columns.
Tensors factorSymmetric(const Tensor& x);

}  // namespace ingot::ops
