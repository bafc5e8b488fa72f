// Matrix and vector products.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// With `kWidens`, half operands give their sums in f32, so that a bias is added before the one rounding.
template <bool kWidens = false>
Tensor multiply(const Tensor& a, const Tensor& b) {
  requireMinRank(a, 1, "the first operand");
  requireMinRank(b, 1, "the second operand");
  requireSameType(a, "the first operand", b, "the second");
  require(isEqual(a.size(-1), b.size(b.rank() == 1 ? 0 : -2)),
          "cannot multiply sizes {} by {}: the inner sizes differ", toString(a.sizes()), toString(b.sizes()));
  const Tensor result = call(targetOf(Primitive::Matmul), {withRank(a, 2), b.rank() == 1 ? along(b, 0, 2) : b,
                                                           kWidens && isHalf(a.dtype())})
                            .toTensor();
  Dims added;
  if (a.rank() == 1) added.push_back(result.rank() - 2);
  if (b.rank() == 1) added.push_back(result.rank() - 1);
  return dropDims(result, added);
}

template <int64_t kRankA, int64_t kRankB, bool kWidens = false>
Tensor multiplyRanks(const Tensor& a, const Tensor& b) {
  requireRank(a, kRankA, "the first operand");
  requireRank(b, kRankB, "the second operand");
  if (kRankA == 3)
    require(isEqual(a.size(0), b.size(0)), "the batch sizes of {} and {} differ", toString(a.sizes()),
            toString(b.sizes()));
  return multiply<kWidens>(a, b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  requireRank(a, 1, "the first operand");
  requireRank(b, 1, "the second operand");
  return along(a, 0, 2) * b;
}

Tensor wideOuter(const Tensor& a, const Tensor& b) { return outer(widen(a), widen(b)); }

Tensor sumOfProducts(const Tensor& a, const Tensor& b) {
  return convert(sum(multiplyRanks<3, 3, true>(a, b), {0}), mathType(a.dtype()));
}

/// `beta * self + alpha * product(a, b)`. With a `beta` of zero, not even a NaN in `self` counts.
template <Tensor (*kProduct)(const Tensor&, const Tensor&)>
Tensor addProduct(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                  const Scalar& alpha) {
  requireSameType(a, "the first operand", b, "the second");
  requireSameType(self, "the bias", a, "the first operand");
  const auto scaled = [](const Tensor& x, const Scalar& factor) {
    return factor.is(1) ? x : pointwise(ScalarOp::Mul, {x, factor}, x.dtype());
  };
  const Tensor term = scaled(kProduct(a, b), alpha);
  if (beta.is(0)) return convert(term, a.dtype());
  return convert(term + expanded(scaled(widen(self), beta), term.sizes()), a.dtype());
}

Tensor linearLayer(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  requireMinRank(input, 1);
  if (weight.rank() != 1) requireRank(weight, 2, "the weight");
  requireSameType(input, "the input", weight, "the weight");
  require(isEqual(input.size(-1), weight.size(-1)), "the input's last size is {} but the weight expects {}",
          input.size(-1).str(), weight.size(-1).str());
  const Tensor columns = transpose(weight, 0, -1);
  if (!bias.defined()) return multiply(input, columns);
  requireSameType(input, "the input", bias, "the bias");
  return convert(multiply<true>(input, columns) + widen(bias), input.dtype());
}

/// Multiplies consecutive runs of rows, which end at `ends`, each by its own matrix. Later rows give zeros.
Tensor multiplyGroups(const Tensor& rows, const Tensor& matrices, const Tensor& ends) {
  if (rows.rank() != 2 || matrices.rank() != 3 || !ends.defined())
    fail("only a matrix of rows, a batch of matrices and offsets are supported");
  requireSizes(ends, {matrices.size(0)}, "the offsets");
  const Tensor groups = sum(le(ends, coordinate(rows, 0)), {1}, true);
  const Tensor chosen = indexSelect(matrices, 0, flatten(minimum(groups, matrices.size(0) - 1)));
  return inFormat(where(lt(groups, matrices.size(0)), dropDims(matmul(unsqueeze(rows, 1), chosen), {1}), 0));
}

Tensor multiplyChain(const Tensors& factors) {
  if (factors.size() < 2) fail("expected at least two tensors but got {}", factors.size());
  Tensor result = factors[0];
  for (const Tensor& factor : std::span(factors).subspan(1)) result = matmul(result, factor);
  return result;
}

}  // namespace

void addMatmulOperators(OperatorTable& table) {
  table.add("aten::matmul(Tensor self, Tensor other) -> Tensor", multiply<>).out();
  table.add("aten::mm(Tensor self, Tensor mat2) -> Tensor", multiplyRanks<2, 2>).out();
  table.add("aten::bmm(Tensor self, Tensor mat2) -> Tensor", multiplyRanks<3, 3>).out();
  table.add("aten::_int_mm(Tensor self, Tensor mat2) -> Tensor", [](const Tensor& a, const Tensor& b) {
    return multiplyRanks<2, 2>(convert(a, DType::I32), convert(b, DType::I32));
  });
  table.add("aten::mv(Tensor self, Tensor vec) -> Tensor", multiplyRanks<2, 1>);
  table.add("aten::dot(Tensor self, Tensor tensor) -> Tensor", multiplyRanks<1, 1>);
  table.add("aten::vdot(Tensor self, Tensor other) -> Tensor", multiplyRanks<1, 1>);
  table.add("aten::outer(Tensor self, Tensor vec2) -> Tensor", outer);
  table
      .add("aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
           addProduct<multiplyRanks<2, 2, true>>)
      .inPlace()
      .out();
  table
      .add(
          "aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> "
          "Tensor",
          addProduct<multiplyRanks<3, 3, true>>)
      .inPlace();
  table
      .add("aten::addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
           addProduct<multiplyRanks<2, 1, true>>)
      .inPlace();
  table.add(
      "aten::addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
      addProduct<sumOfProducts>);
  table
      .add("aten::addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
           addProduct<wideOuter>)
      .inPlace();
  table.add("aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", linearLayer);
  table.add("aten::linalg_multi_dot(Tensor[] tensors) -> Tensor", multiplyChain);
  table.add(
      "aten::_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, ScalarType? "
      "out_dtype=None) -> Tensor",
      [](const Tensor& rows, const Tensor& matrices, const Tensor& ends, const Tensor& bias,
         std::optional<DType> type) {
        if (bias.defined()) fail("a bias is not supported");
        return convert(multiplyGroups(rows, matrices, ends), type.value_or(rows.dtype()));
      });
  // What the transformers library's mixtures of experts export in its place.
  table.add("transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor",
            multiplyGroups);
}

}  // namespace ingot::ops
