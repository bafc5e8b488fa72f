// Singular values and symmetric eigenvalues, by one-sided Jacobi rotations. Each round rotates half as many
// pairs of rows as there are rows at once, which suits vectors, batches and GPUs better than QR iteration.
#include "ir/ops/factorizations.h"

namespace ingot::ops {
namespace {

constexpr int kMostSweeps = 60;
/// The squared length of a row that is nothing but rounding errors, where the largest element is 1.
constexpr double kNegligible = 1e-36;

/// Row `i` is paired with row `i + half`. All but the first then move one seat on, as in a round-robin
/// tournament.
Tensor formerSeats(const Sym& half, const Device& device) {
  const Tensor seats = arange(2 * half, device);
  const Tensor upper = where(eq(seats, 1), half, maximum(seats - 1, 0));
  const Tensor lower = where(eq(seats, (2 * half) - 1), half - 1, seats + 1);
  return where(convert(isEqual(half, 1), DType::Bool), seats, where(lt(seats, half), upper, lower));
}

/// Makes each pair orthogonal in its first `width` columns. Also says which pairs were not yet.
Tensors rotatePairs(const Tensor& rows, const Sym& half, const Sym& width, double tolerance) {
  const Tensor upper = narrow(narrow(rows, -2, 0, half), -1, 0, width);
  const Tensor lower = narrow(narrow(rows, -2, half, half), -1, 0, width);
  const Tensor a = sum(upper * upper, {-1}, true);
  const Tensor b = sum(lower * lower, {-1}, true);
  const Tensor overlap = sum(upper * lower, {-1}, true);
  const Tensor turns =
      gt(overlap * overlap, a * b * (tolerance * tolerance)) & gt(minimum(a, b), kNegligible);
  const Tensor cotangent = (b - a) / (2 * overlap);
  const Tensor tangent =
      where(turns, copysign(1 / (abs(cotangent) + sqrt(1 + (cotangent * cotangent))), cotangent), 0);
  const Tensor cosine = rsqrt(1 + (tangent * tangent));
  const Tensor seats = formerSeats(half, rows.device());
  const Tensor isUpper = lt(seats, half);
  const Tensor pairs = where(isUpper, seats, seats - half);
  const Tensor own = indexSelect(cosine, -2, pairs);
  const Tensor other = indexSelect(tangent, -2, pairs) * own * along(where(isUpper, -1, 1), 0, 2);
  return {(indexSelect(rows, -2, seats) * own) +
              (indexSelect(rows, -2, where(isUpper, seats + half, pairs)) * other),
          turns};
}

/// Rotates the rows until their first `width` columns are orthogonal.
Tensor orthogonalize(const Tensor& given, const Sym& width, DType precision) {
  if (given.numel() == 0 || given.size(-2) == 1) return given;
  const double tolerance = precision == DType::F64 ? 4e-15 : 1e-9;
  const Sym half = ceilDiv(given.size(-2), 2);
  const Shape none(given.rank());
  const Tensor even =
      prim::pad(given, none, replaced(none, given.rank() - 2, (2 * half) - given.size(-2)), 0);
  const Tensor done = loopWhile(kMostSweeps, {even}, {}, [&](const Tensor&, const Tensors& sweep) {
    const Tensor unturned =
        prim::full(joined(batchOf(sweep[0]), {half, 1}), false, DType::Bool, sweep[0].device());
    const Tensors swept = loopFor((2 * half) - 1, {sweep[0], unturned}, {},
                                  [&](const Tensor&, const Tensors& round) {
                                    const Tensors rotated = rotatePairs(round[0], half, width, tolerance);
                                    return Tensors{rotated[0], round[1] | rotated[1]};
                                  },
                                  1);
    return Tensors{swept[0], anyOf(swept[1])};
  })[0];
  return narrow(done, -2, 0, given.size(-2));
}

/// Each matrix's largest magnitude, or 1 for one of zeros.
Tensor unitOf(const Tensor& x) {
  const Shape none(x.rank());
  const Tensor largest =
      amax(prim::pad(abs(x), none, joined(Shape(x.rank() - 2), {1, 1}), 0), {-2, -1}, true);
  return where(eq(largest, 0), 1, largest);
}

Tensor lengthsOfRows(const Tensor& x) { return sqrt(sum(x * x, {-1})); }

Tensor rowsInOrder(const Tensor& x, const Tensor& order) {
  return gather(x, -2, expanded(unsqueeze(order, -1), x.sizes()));
}

void requireFinite(const Tensor& x) {
  prim::assertTrue(~anyOf(~lt(abs(x), kInfinity)),
                   "singular values are not defined for a matrix with infinities or NaN");
}

bool isWide(const Tensor& x) {
  if (provenLessEqual(x.size(-2), x.size(-1))) return true;
  if (provenLessEqual(x.size(-1), x.size(-2))) return false;
  // A dynamic size is usually the count of samples, and the larger one.
  const bool wide = x.size(-2).isConstant();
  require(wide ? isLessEqual(x.size(-2), x.size(-1)) : isLessEqual(x.size(-1), x.size(-2)),
          "singular values were compiled for matrices with no more {} than {}, but the sizes are {}",
          wide ? "rows" : "columns", wide ? "columns" : "rows", toString(x.sizes()));
  return wide;
}

}  // namespace

Tensor singularValues(const Tensor& x, DType precision) {
  requireFinite(x);
  const Tensor rows = isWide(x) ? x : transposed(x);
  const Tensor unit = unitOf(rows);
  const Tensor values =
      lengthsOfRows(orthogonalize(rows / unit, rows.size(-1), precision)) * select(unit, -1, 0);
  return gather(values, -1, prim::sort(values, values.rank() - 1, true));
}

Svd factorSvd(const Tensor& x, DType precision, bool isFull) {
  requireFinite(x);
  const bool wide = isWide(x);
  const Tensor rows = wide ? x : transposed(x);
  const Sym count = rows.size(-2);
  const Sym width = rows.size(-1);
  const Tensor unit = unitOf(rows);
  const Tensor rotated =
      orthogonalize(cat({rows / unit, identityLike(rows, count, count)}, -1), width, precision);
  const Tensor lengths = lengthsOfRows(narrow(rotated, -1, 0, width));
  const Tensor order = prim::sort(lengths, lengths.rank() - 1, true);
  const Tensor sorted = rowsInOrder(rotated, order);
  // Dividing by the lengths would give no direction where one is zero. A QR factorization completes the
  // basis.
  const Reflectors basis = factorQr(transposed(narrow(sorted, -1, 0, width)));
  const Tensor longer = basis.times(identityLike(rows, width, isFull ? width : count));
  const Tensor shorter = transposed(narrow(sorted, -1, width, count)) *
                         unsqueeze(where(lt(diagonalOf(basis.vectors), 0), -1, 1), -2);
  return {wide ? shorter : longer, gather(lengths, -1, order) * select(unit, -1, 0), wide ? longer : shorter};
}

Tensors factorSymmetric(const Tensor& x) {
  const Sym size = x.size(-1);
  const Tensor scaled = x / unitOf(x);
  // Shifted to be positive definite, its rows become multiples of the eigenvectors. All are then long, so
  // their angles must be resolved more finely than singular vectors need.
  const Tensor shift = (2 * sqrt(sum(scaled * scaled, {-2, -1}, true))) + 1;
  const Tensor rows = orthogonalize(scaled + (shift * identityLike(x, size, size)), size, DType::F64);
  const Tensor vectors = rows / unsqueeze(lengthsOfRows(rows), -1);
  const Tensor values = sum(prim::matmul(vectors, x) * vectors, {-1});
  const Tensor order = prim::sort(values, values.rank() - 1, false);
  return {gather(values, -1, order), transposed(rowsInOrder(vectors, order))};
}

}  // namespace ingot::ops
