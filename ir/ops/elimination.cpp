// The factorizations that clear one column in each step.
#include "ir/ops/factorizations.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

/// `x` with the rows `k`, the same in all matrices, and `other` exchanged, and the row that came to `k`.
Tensors exchangeRows(const Tensor& x, const Tensor& k, const Tensor& other) {
  const Tensor raised = gather(x, -2, expanded(other, joined(batchOf(x), {1, x.size(-1)})));
  return {where(eq(rowsOf(x), k), raised, where(eq(rowsOf(x), other), lineAt(x, -2, k), x)), raised};
}

Tensor unmovedRows(const Shape& batch, const Sym& rows, const Device& device) {
  return expanded(along(arange(rows, device), 0, 2), joined(batch, {rows, 1}));
}

}  // namespace

Tensor wideMatrices(const Tensor& x, std::string_view role) {
  requireMinRank(x, 2, role);
  if (x.dtype() != DType::F32 && x.dtype() != DType::F64)
    fail("{} must be float32 or float64 but is {}", role, torchName(x.dtype()));
  return convert(x, DType::F64);
}

Tensor wideSquares(const Tensor& x, std::string_view role) {
  Tensor wide = wideMatrices(x, role);
  require(isEqual(x.size(-2), x.size(-1)), "{} must be square but has sizes {}", role, toString(x.sizes()));
  return wide;
}

Tensor identityLike(const Tensor& like, const Sym& rows, const Sym& columns) {
  const Tensor ones = eq(along(arange(rows, like.device()), 0, 2), arange(columns, like.device()));
  return expanded(convert(ones, like.dtype()), joined(batchOf(like), {rows, columns}));
}

Tensor symmetric(const Tensor& x, bool upper) {
  return where(upper ? le(rowsOf(x), columnsOf(x)) : ge(rowsOf(x), columnsOf(x)), x, transposed(x));
}

Tensor firstFailure(const Tensor& fails) {
  const Tensor before = sum(eq(cumsum(fails, -1), 0), {-1});
  return convert(where(lt(before, fails.size(-1)), before + 1, 0), DType::I32);
}

Lu factorLu(const Tensor& x) {
  const Sym steps = min(x.size(-2), x.size(-1));
  const Tensors start = {x, prim::full(joined(batchOf(x), {steps}), 0, DType::I64, x.device()),
                         unmovedRows(batchOf(x), x.size(-2), x.device())};
  const Tensors done = loopFor(steps, start, {}, [](const Tensor& k, const Tensors& v) {
    const Tensor rows = rowsOf(v[0]);
    const Tensor columns = columnsOf(v[0]);
    const Tensor given = lineAt(v[0], -1, k);
    const Tensor chosen = argmax(where(ge(rows, k), abs(given), -1), -2, true);
    const Tensors matrix = exchangeRows(v[0], k, chosen);
    const Tensors column = exchangeRows(given, k, chosen);
    const Tensor factors = where(eq(column[1], 0), column[0], column[0] / column[1]);
    const Tensor cleared = where(eq(columns, k), factors, matrix[0] - (factors * matrix[1]));
    return Tensors{where(gt(rows, k) & ge(columns, k), cleared, matrix[0]),
                   where(eq(coordinate(v[1], -1), k), select(chosen, -1, 0), v[1]),
                   exchangeRows(v[2], k, chosen)[0]};
  });
  return {done[0], done[1], select(done[2], -1, 0)};
}

Tensor orderOfPivots(const Tensor& pivots, const Sym& rows) {
  const Tensor start = unmovedRows(leadingSizes(pivots, pivots.rank() - 1), rows, pivots.device());
  const auto exchange = [](const Tensor& k, const Tensors& v) {
    return Tensors{exchangeRows(v[0], k, unsqueeze(lineAt(v[1], -1, k), -1))[0]};
  };
  return select(loopFor(pivots.size(-1), {start}, {pivots}, exchange)[0], -1, 0);
}

Tensor solveTriangular(const Tensor& x, const Tensor& right, bool upper, bool hasUnitDiagonal) {
  const Sym size = x.size(-1);
  require(isEqual(right.size(-2), size), "a system of {} equations cannot have {} right-hand sides",
          size.str(), right.size(-2).str());
  const Tensor start =
      expanded(right, joined(broadcastShapes(batchOf(x), batchOf(right)), trailingSizes(right, 2)));
  return loopFor(size, {start}, {x}, [&](const Tensor& step, const Tensors& v) {
    const Tensor k = upper ? (size - 1) - step : step;
    const Tensor rows = rowsOf(v[0]);
    const Tensor column = lineAt(v[1], -1, k);
    const Tensor known = hasUnitDiagonal ? lineAt(v[0], -2, k) : lineAt(v[0], -2, k) / lineAt(column, -2, k);
    return Tensors{
        where(eq(rows, k), known, where(upper ? lt(rows, k) : gt(rows, k), v[0] - (column * known), v[0]))};
  })[0];
}

Tensor factorCholesky(const Tensor& x) {
  const Tensor done = loopFor(x.size(-1), {x}, {}, [](const Tensor& k, const Tensors& v) {
    const Tensor given = lineAt(v[0], -1, k);
    const Tensor column = given / sqrt(lineAt(given, -2, k));
    const Tensor columns = columnsOf(v[0]);
    return Tensors{
        where(lt(columns, k), v[0], where(eq(columns, k), column, v[0] - (column * transposed(column))))};
  })[0];
  return where(ge(rowsOf(x), columnsOf(x)), done, 0);
}

Tensor Reflectors::times(const Tensor& x, bool transposes) const {
  const Sym count = scales.size(-1);
  return loopFor(count, {x}, {vectors, scales}, [&](const Tensor& step, const Tensors& v) {
    const Tensor k = transposes ? step : (count - 1) - step;
    const Tensor normal =
        where(gt(rowsOf(v[1]), k), lineAt(v[1], -1, k), convert(eq(rowsOf(v[1]), k), DType::F64));
    return Tensors{v[0] - (normal * (sum(normal * v[0], {-2}, true) * unsqueeze(lineAt(v[2], -1, k), -1)))};
  })[0];
}

Reflectors factorQr(const Tensor& x) {
  const Sym steps = min(x.size(-2), x.size(-1));
  const Tensors start = {x, prim::full(joined(batchOf(x), {steps}), 0, DType::F64, x.device())};
  const Tensors done = loopFor(steps, start, {}, [](const Tensor& k, const Tensors& v) {
    const Tensor rows = rowsOf(v[0]);
    const Tensor columns = columnsOf(v[0]);
    const Tensor column = lineAt(v[0], -1, k);
    const Tensor head = lineAt(column, -2, k);
    const Tensor tail = where(gt(rows, k), column, 0);
    const Tensor largest = amax(abs(tail), {-2}, true);
    const Tensor isClear = eq(largest, 0);
    const Tensor unit = maximum(largest, abs(head));
    const Tensor length = sqrt(sum(pow(where(eq(rows, k), head, tail) / unit, 2), {-2}, true)) * unit;
    const Tensor image = where(isClear, head, -copysign(length, head));
    const Tensor scale = where(isClear, 0, (image - head) / image);
    const Tensor normal = where(eq(rows, k), 1, where(isClear, 0, tail / (head - image)));
    const Tensor reflected = v[0] - (normal * (sum(normal * v[0], {-2}, true) * scale));
    const Tensor stored = where(lt(rows, k), column, where(eq(rows, k), image, normal));
    return Tensors{where(lt(columns, k), v[0], where(eq(columns, k), stored, reflected)),
                   where(eq(coordinate(v[1], -1), k), select(scale, -1, 0), v[1])};
  });
  return {done[0], done[1]};
}

}  // namespace ingot::ops
