// Running totals, running extremes and differences along one dimension.
#include <bit>
#include <numbers>

#include "ir/ops/loops.h"

namespace ingot::ops {
namespace {

Tensor scan(const Tensor& x, Combiner combiner, int64_t dim) {
  return reshaped(prim::scan(withRank(x, 1), combiner, wrapDim(dim, x.rank())), x.sizes());
}

template <Combiner kCombiner>
Tensor runningTotal(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return scan(convert(self, dtype.value_or(sumType(self.dtype()))), kCombiner, dim);
}

/// The values and their positions; of equal values, the latest counts.
template <Combiner kCombiner>
Tensors runningExtreme(const Tensor& self, int64_t dim) {
  const Tensor x = withRank(self, 1);
  const Tensor values = scan(x, kCombiner, dim);
  const Tensor positions = scan(where(eq(x, values) | isNan(x), coordinate(x, dim), 0), Combiner::Max, dim);
  return {reshaped(values, self.sizes()), reshaped(positions, self.sizes())};
}

Tensor differences(const Tensor& self, int64_t order, int64_t dim, const Tensor& before,
                   const Tensor& after) {
  requireMinRank(self, 1);
  if (order < 0) fail("the order must not be negative but is {}", order);
  if (order == 0) return fresh(self);
  Tensors parts = {before, self, after};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  Tensor x = parts.size() == 1 ? self : cat(parts, dim);
  for (int64_t i = 0; i < order && (i == 0 || x.size(dim) != 0); ++i) {
    const Sym length = max(x.size(dim) - 1, 0);
    const Tensor later = narrow(x, dim, x.size(dim) - length, length);
    const Tensor earlier = narrow(x, dim, 0, length);
    x = x.dtype() == DType::Bool ? later ^ earlier : later - earlier;
  }
  return x;
}

/// Each round doubles the length that an element covers. Unlike one shift by the maximum, this cannot
/// underflow.
Tensor runningLogSumExp(const Tensor& self, int64_t dim) {
  requireFloat(self);
  Tensor x = widen(withRank(self, 1));
  const int64_t axis = wrapDim(dim, x.rank());
  const Sym length = x.size(axis);
  const Tensor rounds =
      length.isConstant()
          ? Tensor(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(length.value(), 1) - 1)))
          : convert(log(convert(max(length, 1), DType::F64)) / std::numbers::ln2, DType::I64) + 1;
  x = loopFor(
      rounds, {x}, {},
      [&](const Tensor& round, const Tensors& v) {
        const Tensor places =
            arange(length, v[0].device()) - prim::map(ScalarOp::Shl, {1, round}, DType::I64);
        const Tensor earlier = where(along(lt(places, 0), axis, v[0].rank()), -kInfinity,
                                     indexSelect(v[0], axis, maximum(places, 0)));
        return Tensors{call("aten.logaddexp.default", {v[0], earlier}).toTensor()};
      },
      64)[0];
  return fresh(reshaped(convert(x, self.dtype()), self.sizes()), MemoryFormat::Contiguous);
}

}  // namespace

void addScanOperators(OperatorTable& table) {
  table
      .add("aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
           runningTotal<Combiner::Sum>)
      .inPlace()
      .out();
  table
      .add("aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
           runningTotal<Combiner::Prod>)
      .inPlace()
      .out();
  table.add("aten::cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)",
            runningExtreme<Combiner::Max>);
  table.add("aten::cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)",
            runningExtreme<Combiner::Min>);
  table.add(
      "aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
      differences);
  table.add("aten::logcumsumexp(Tensor self, int dim) -> Tensor", runningLogSumExp);
}

}  // namespace ingot::ops
