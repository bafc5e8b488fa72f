// Histograms, quantiles and integrals.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor histogram(const Tensor& self, int64_t binCount, const Scalar& low, const Scalar& high) {
  if (binCount < 1) fail("there must be at least one bin but there are {}", binCount);
  if (low.toDouble() > high.toDouble())
    fail("the range from {} to {} is empty", low.toDouble(), high.toDouble());
  const Tensor x = flatten(isFloat(self.dtype()) ? widen(self) : convert(self, DType::F64));
  Tensor first = convert(low, x.dtype());
  Tensor last = convert(high, x.dtype());
  if (low.is(high.toDouble()) && x.numel() != 0) {
    first = amin(x);
    last = amax(x);
    prim::assertTrue(lt(abs(first), kInfinity) & lt(abs(last), kInfinity),
                     "the range of the values is not finite");
  }
  const Tensor margin = eq(first, last);
  first = where(margin, first - 1, first);
  last = where(margin, last + 1, last);
  const Tensor bins = minimum(convert((x - first) * binCount / (last - first), DType::I64), binCount - 1);
  // One more bin takes what is out of range.
  const Tensor counts = prim::scatter(prim::full({binCount + 1}, 0, DType::I64, x.device()),
                                      {where(ge(x, first) & le(x, last), bins, binCount)},
                                      prim::full(x.sizes(), 1, DType::I64, x.device()), Combiner::Sum, false);
  return inFormat(convert(narrow(counts, 0, 0, binCount), self.dtype()));
}

/// `places` are positions in the sorted rows, which need not be whole.
Tensor valuesAt(const Tensor& sorted, const Tensor& places, const std::string& method) {
  const auto at = [&](const Tensor& whole) { return gather(sorted, -1, convert(whole, DType::I64)); };
  const Tensor below = floor(places);
  const Tensor above = -floor(-places);
  if (method == "lower") return at(below);
  if (method == "higher") return at(above);
  if (method == "nearest") return at(round(places));
  if (method != "linear" && method != "midpoint") fail("there is no interpolation '{}'", method);
  const Tensor weights = method == "linear" ? places - below : fullLike(places, 0.5);
  return call("aten.lerp.Tensor", {at(below), at(above), weights}).toTensor();
}

template <bool kIgnoresNan>
Tensor quantiles(const Tensor& self, const Tensor& wanted, std::optional<int64_t> dim, bool keepDim,
                 const std::string& method) {
  requireFloat(self);
  require(isLess(0, self.numel()), "an empty tensor has no quantiles");
  const Tensor shares = convert(wanted, self.dtype());
  requireRank(withRank(shares, 1), 1, "q");
  prim::assertTrue(call("aten.all.default", {ge(shares, 0) & le(shares, 1)}).toTensor(),
                   "q must be between 0 and 1");
  const Tensor rows = dim ? moveDim(withRank(self, 1), *dim, -1) : flatten(self);
  const Tensor sorted = gather(rows, -1, prim::sort(rows, rows.rank() - 1, false));
  // NaNs sort last.
  const Tensor numbers = sum(eq(rows, rows), {-1}, true);
  const Tensor places = withRank(shares, 1) * maximum(numbers - 1, 0);
  const Sym last = rows.size(-1) - 1;
  const Tensor values =
      valuesAt(sorted, kIgnoresNan ? places : where(le(numbers, last), last, places), method);
  const Shape sizes = sum(self, dim ? Dims{*dim} : Dims(), keepDim).sizes();
  return inFormat(reshaped(moveDim(values, -1, 0), joined(shares.sizes(), sizes)));
}

Tensor differences(const Tensor& x, int64_t dim) { return call("aten.diff.default", {x, 1, dim}).toTensor(); }

/// Twice the area of each trapezoid. `spacing` is a number, or holds the positions.
Tensor doubledAreas(const Tensor& y, const Tensor& spacing, int64_t dim) {
  requireMinRank(y, 1);
  const Sym count = max(y.size(dim) - 1, 0);
  const Tensor heights = narrow(y, dim, 0, count) + narrow(y, dim, y.size(dim) - count, count);
  if (spacing.isNumber()) return heights * spacing;
  const int64_t axis = wrapDim(dim, y.rank());
  return heights *
         differences(spacing.rank() == 1 ? along(spacing, axis, y.rank()) : withRank(spacing, y.rank()),
                     axis);
}

Tensor integral(const Tensor& y, const Tensor& spacing, int64_t dim) {
  if (y.size(dim) == 0) return sum(y, {dim});
  return sum(doubledAreas(y, spacing, dim), {wrapDim(dim, y.rank())}) / 2;
}

Tensor runningIntegral(const Tensor& y, const Tensor& spacing, int64_t dim) {
  return cumsum(doubledAreas(y, spacing, dim), wrapDim(dim, y.rank())) / 2;
}

}  // namespace

void addStatisticsOperators(OperatorTable& table) {
  table.add("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor", histogram);
  for (const auto& [overload, type] : {std::pair("", "Tensor"), std::pair(".scalar", "float")}) {
    const std::string rest = fmt::format(
        "{}(Tensor self, {} q, int? dim=None, bool keepdim=False, *, str interpolation=\"linear\") -> Tensor",
        overload, type);
    table.add("aten::quantile" + rest, quantiles<false>);
    table.add("aten::nanquantile" + rest, quantiles<true>);
  }
  table.add("aten::trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", integral);
  table.add("aten::trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor", integral);
  table.add("aten::trapz.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", integral);
  table.add("aten::trapz.dx(Tensor y, *, float dx=1.0, int dim=-1) -> Tensor", integral);
  table.add("aten::cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", runningIntegral);
  table.add("aten::cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor", runningIntegral);
}

}  // namespace ingot::ops
