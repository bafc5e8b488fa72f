// Triangles and diagonals of matrices; norms, angles and distances of vectors.
#include <algorithm>
#include <cstdlib>

#include "ir/ops/families.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

template <Tensor (*kKeeps)(const Operand&, const Tensor&)>
Tensor triangle(const Tensor& self, const Sym& offset) {
  requireMinRank(self, 2);
  const Tensor kept = kKeeps(coordinate(self, -1) - coordinate(self, -2), offset);
  return inFormat(pointwise(ScalarOp::Where, {kept, self, 0}, self.dtype()));
}

Tensor embedDiagonal(const Tensor& self, int64_t offset, int64_t dimA, int64_t dimB) {
  requireMinRank(self, 1);
  const Dims pair = reducedDims(Dims{dimA, dimB}, self.rank() + 1);
  Shape sizes = leadingSizes(self, self.rank() - 1);
  for (const int64_t dim : pair) sizes.insert(sizes.begin() + dim, self.size(-1) + max(offset, -Sym(offset)));
  return prim::overwrite(prim::full(sizes, 0, self.dtype(), self.device()), self,
                         diagonalMap(sizes, offset, dimA, dimB));
}

Tensor diag(const Tensor& self, int64_t offset) {
  if (self.rank() == 1) return embedDiagonal(self, offset, 0, 1);
  requireRank(self, 2);
  return fresh(diagonal(self, offset));
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  requireRank(b, a.rank(), "the second operand");
  if (a.size(dim) != 3 || b.size(dim) != 3)
    fail("dimension {} of sizes {} and {} must have 3 elements", dim, toString(a.sizes()),
         toString(b.sizes()));
  const auto term = [&](int i, int j) { return narrow(widen(a), dim, i, 1) * narrow(widen(b), dim, j, 1); };
  return inFormat(convert(
      cat({term(1, 2) - term(2, 1), term(2, 0) - term(0, 2), term(0, 1) - term(1, 0)}, dim), a.dtype()));
}

Tensor norm(const Tensor& x, double order, const Dims& dims, bool keepDims) {
  return call("aten.linalg_vector_norm.default", {x, order, dims, keepDims}).toTensor();
}

Tensor matrixNorm(const Tensor& self, const Arg& order, const Dims& wanted, bool keepDims,
                  std::optional<DType> dtype) {
  const Tensor x = convert(self, dtype.value_or(self.dtype()));
  requireMinRank(x, 2);
  if (wanted.size() != 2) fail("a matrix norm needs 2 dimensions but got {}", wanted.size());
  if (order.isNone() || order == Arg("fro")) return norm(x, 2, wanted, keepDims);
  const double p = order.is<std::string>() ? 0 : order.toDouble();
  const Dims dims = wrapDims(wanted, x.rank());
  if (order == Arg("nuc") || std::abs(p) == 2) {
    const Arg matrices = call("aten.movedim.intlist", {x, dims, Dims{-2, -1}});
    const Tensor values = call("aten.linalg_svdvals.default", {matrices}).toTensor();
    const bool isSum = p == 0 || (p > 0 && values.size(-1) == 0);
    return reshaped(isSum ? sum(values, {-1}) : fresh(select(values, -1, p > 0 ? 0 : -1)),
                    sum(x, dims, keepDims).sizes());
  }
  if (std::abs(p) != 1 && std::abs(p) != kInfinity) fail("there is no matrix norm of this order");
  const Tensor sums = norm(x, 1, {dims[std::abs(p) == 1 ? 0 : 1]}, true);
  if (p > 0 && sums.numel() == 0) return sum(sums, dims, keepDims);
  return p > 0 ? amax(sums, dims, keepDims) : amin(sums, dims, keepDims);
}

Tensor vectorOrMatrixNorm(const Tensor& self, const Arg& order, const std::optional<Dims>& given,
                          bool keepDims, std::optional<DType> dtype) {
  const Dims dims = given.value_or(dimRange(0, self.rank()));
  if (dims.size() == 2 || order.is<std::string>()) return matrixNorm(self, order, dims, keepDims, dtype);
  return norm(convert(self, dtype.value_or(self.dtype())), order.isNone() ? 2 : order.toDouble(), dims,
              keepDims);
}

Tensor limitNorms(const Tensor& self, double order, int64_t dim, double limit) {
  requireMinRank(self, 2);
  Dims dims = dimRange(0, self.rank());
  std::erase(dims, wrapDim(dim, self.rank()));
  const Tensor norms = norm(widen(self), order, dims, true);
  return inFormat(convert(widen(self) * where(gt(norms, limit), limit / (norms + 1e-7), 1), self.dtype()));
}

Tensor cosineSimilarity(const Tensor& a, const Tensor& b, int64_t dim, double epsilon) {
  const DType type = resultType({a, b});
  const auto unit = [&](const Tensor& given) {
    const Tensor x = expanded(widen(given, type), broadcastShapes(a.sizes(), b.sizes()));
    return x / maximum(norm(x, 2, {dim}, true), epsilon);
  };
  return convert(sum(unit(a) * unit(b), {dim}), type);
}

Tensor crossDistances(const Tensor& a, const Tensor& b, double order, Ignored /*computeMode*/) {
  requireMinRank(a, 2, "the first operand");
  requireMinRank(b, 2, "the second operand");
  checkEqual(a.size(-1), b.size(-1), "the operands' last sizes");
  const Tensor differences = unsqueeze(widen(a), -2) - unsqueeze(widen(b), -3);
  return convert(norm(differences, a.size(-1) == 0 ? 1 : order, {-1}, false), a.dtype());
}

/// Between each row and every later one.
Tensor rowDistances(const Tensor& self, double order) {
  requireRank(self, 2);
  const Sym& rows = self.size(0);
  const Tensor row = arange(rows, self.device());
  const Tensor firstPairs = floorDivide(row * ((2 * rows) - 1 - row), 2);
  const Tensor pair = arange(floorDiv(rows * (rows - 1), 2), self.device());
  const Tensor a = call("aten.bucketize.Tensor", {pair, firstPairs}, {{"right", true}}).toTensor() - 1;
  const Tensor b = pair - indexSelect(firstPairs, 0, a) + a + 1;
  const Tensor differences = indexSelect(widen(self), 0, a) - indexSelect(widen(self), 0, b);
  return convert(norm(differences, self.size(1) == 0 ? 1 : order, {1}, false), self.dtype());
}

Tensor blockDiagonal(Tensors blocks) {
  const DType type = resultType(blocks);
  Sym width;
  for (Tensor& block : blocks) {
    block = withRank(convert(block, type), 2);
    requireRank(block, 2, "each block");
    width += block.size(1);
  }
  Sym left;
  for (Tensor& block : blocks) {
    const Sym right = left + block.size(1);
    block = padOrCrop(block, {0, left}, {0, width - right}, 0);
    left = right;
  }
  return cat(blocks);
}

}  // namespace

void addGeometryOperators(OperatorTable& table) {
  table.add("aten::tril(Tensor self, SymInt diagonal=0) -> Tensor", triangle<le>).inPlace();
  table.add("aten::triu(Tensor self, SymInt diagonal=0) -> Tensor", triangle<ge>).inPlace();
  table.add("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor", embedDiagonal);
  table.add("aten::diag(Tensor self, int diagonal=0) -> Tensor", diag);
  table.add("aten::diagflat(Tensor self, int offset=0) -> Tensor",
            [](const Tensor& x, int64_t offset) { return diag(flatten(x), offset); });
  table.add("aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
            [](const Tensor& x, int64_t offset, int64_t a, int64_t b) { return diagonal(x, offset, a, b); });
  addUnary(table, "trace", [](const Tensor& x) { return sum(diagonal(x)); });
  table.add("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor", cross);
  table.add("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor",
            [](const Tensor& a, const Tensor& b, std::optional<int64_t> dim) {
              return cross(a, b, dim.value_or(std::ranges::find(a.sizes(), Sym(3)) - a.sizes().begin()));
            });
  table.add("aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor",
            [](const Tensor& a, const Tensor& b, int64_t dim) {
              return convert(sum(widen(a) * widen(b), {dim}), a.dtype());
            });
  table.add(
      "aten::linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, ScalarType? "
      "dtype=None) -> Tensor",
      vectorOrMatrixNorm);
  table.add(
      "aten::linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, ScalarType? "
      "dtype=None) -> Tensor",
      vectorOrMatrixNorm);
  table.add(
      "aten::linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2,-1], bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      matrixNorm);
  table.add(
      "aten::linalg_matrix_norm.str_ord(Tensor self, str ord='fro', int[] dim=[-2,-1], bool keepdim=False, "
      "*, ScalarType? dtype=None) -> Tensor",
      matrixNorm);
  table.add("aten::frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
            [](const Tensor& x, const Dims& dims, bool keepDims) { return norm(x, 2, dims, keepDims); });
  table.add("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", limitNorms);
  table.add("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
            cosineSimilarity);
  table.add("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor",
            [](const Tensor& a, const Tensor& b, double order) { return norm(a - b, order, {}, false); });
  table.add(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-06, bool keepdim=False) -> "
      "Tensor",
      [](const Tensor& a, const Tensor& b, double order, double epsilon, bool keepDim) {
        return norm(a - b + epsilon, order, {-1}, keepDim);
      });
  table.add("aten::cdist(Tensor x1, Tensor x2, float p=2, int? compute_mode=None) -> Tensor", crossDistances);
  table.add("aten::_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor",
            crossDistances);
  table.add("aten::pdist(Tensor self, float p=2) -> Tensor", rowDistances);
  table.add("aten::_pdist_forward(Tensor self, float p=2) -> Tensor", rowDistances);
  table.add("aten::block_diag(Tensor[] tensors) -> Tensor", blockDiagonal);
}

}  // namespace ingot::ops
