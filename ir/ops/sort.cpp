// Sorting, order statistics and searching.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor orderOf(const Tensor& self, int64_t dim, bool descending) {
  return prim::sort(withRank(self, 1), wrapDim(dim, self.rank()), descending);
}

/// The elements at `positions`, and those positions, both with the given sizes.
Tensors picked(const Tensor& self, int64_t dim, const Tensor& positions, const Shape& sizes) {
  return {reshaped(gather(withRank(self, 1), dim, positions), sizes), inFormat(reshaped(positions, sizes))};
}

Tensors sort(const Tensor& self, int64_t dim, bool descending) {
  Tensors results = picked(self, dim, orderOf(self, dim, descending), self.sizes());
  for (Tensor& result : results) result = withStrides(result, stridesLike(self));
  return results;
}

Tensors topK(const Tensor& self, const Sym& count, int64_t dim, bool largest, Ignored /*sorted*/) {
  const Tensor positions = narrow(orderOf(self, dim, largest), dim, 0, count);
  return picked(self, dim, positions, self.rank() == 0 ? Shape() : positions.sizes());
}

/// `positions` has size 1 along `dim`.
Tensors pickedOne(const Tensor& self, int64_t dim, const Tensor& positions, bool keepDim) {
  const bool keeps = keepDim && self.rank() > 0;
  return picked(self, dim, positions,
                (keeps ? positions : dropDims(positions, {wrapDim(dim, self.rank())})).sizes());
}

Tensors kthSmallest(const Tensor& self, const Sym& k, int64_t dim, bool keepDim) {
  require(isLess(0, k), "k must be positive but is {}", k.str());
  return pickedOne(self, dim, narrow(orderOf(self, dim, false), dim, k - 1, 1), keepDim);
}

/// The lower of two middle values. NaNs sort last.
template <bool kIgnoresNan>
Tensors medianAlong(const Tensor& self, int64_t dim, bool keepDim) {
  const Tensor x = withRank(self, 1);
  require(isLess(0, x.size(dim)), "cannot find a median along the empty dimension {} of sizes {}", dim,
          toString(x.sizes()));
  const Tensor order = orderOf(x, dim, false);
  if (kIgnoresNan) {
    const Tensor middle = floorDivide(maximum(sum(eq(x, x), {dim}, true) - 1, 0), 2);
    return pickedOne(self, dim, gather(order, dim, middle), keepDim);
  }
  // A fixed place in the order can be selected without sorting.
  const Tensor middle = narrow(order, dim, floorDiv(x.size(dim) - 1, 2), 1);
  const Tensor largest = argmax(x, dim, true);
  return pickedOne(self, dim, where(isNan(gather(x, dim, largest)), largest, middle), keepDim);
}

template <bool kIgnoresNan>
Tensor medianOfAll(const Tensor& self) {
  if (self.numel() == 0 && isFloat(self.dtype())) return prim::full({}, kNan, self.dtype(), self.device());
  return medianAlong<kIgnoresNan>(flatten(self), 0, false)[0];
}

/// A binary search, unrolled for the longest that the sequence can be.
Tensor searchSorted(const Tensor& sequence, const Tensor& values, bool narrowIndices, bool right) {
  requireMinRank(sequence, 1, "the sorted sequence");
  if (sequence.rank() > 1) {
    requireRank(values, sequence.rank(), "the values");
    requireSizes(values, replaced(sequence.sizes(), sequence.rank() - 1, values.size(-1)), "the values");
  }
  const Sym& size = sequence.size(-1);
  Tensors coordinates;
  for (int64_t dim = 0; dim < sequence.rank(); ++dim) coordinates.push_back(coordinate(sequence, dim));
  Tensor low = prim::full(values.sizes(), 0, DType::I64, sequence.device());
  Tensor high = size;
  for (auto longest = static_cast<uint64_t>(bounds(size).max); longest > 0; longest /= 2) {
    coordinates.back() = minimum(prim::map(ScalarOp::Shr, {low + high, 1}, DType::I64), size - 1);
    const Tensor probe = prim::gather(sequence, coordinates, false);
    const Tensor goesLeft = right ? gt(probe, values) : ge(probe, values);
    const Tensor open = lt(low, high);
    high = where(open & goesLeft, coordinates.back(), high);
    low = where(open & ~goesLeft, coordinates.back() + 1, low);
  }
  return inFormat(narrowIndices ? convert(low, DType::I32) : low);
}

Tensor searchWithOptions(const Tensor& sequence, const Tensor& values, bool narrowIndices, bool right,
                         const std::optional<std::string>& side, const Tensor& sorter) {
  if (side && side != "left" && side != "right") fail("side must be 'left' or 'right' but is '{}'", *side);
  return searchSorted(sorter.defined() ? gather(sequence, -1, sorter) : sequence, values, narrowIndices,
                      right || side == "right");
}

Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool narrowIndices, bool right) {
  requireRank(boundaries, 1, "the boundaries");
  return searchSorted(boundaries, values, narrowIndices, right);
}

Tensor isAmong(const Tensor& elements, const Tensor& candidates, Ignored /*assumeUnique*/, bool invert) {
  const DType type = resultType({elements, candidates});
  constexpr int kMostCompared = 128;
  const Tensor values = convert(elements, type);
  const Tensor all = flatten(convert(candidates, type));
  Tensor found;
  if (provenLessEqual(all.size(0), kMostCompared)) {
    found = call("aten.any.dim", {eq(unsqueeze(values, -1), all), -1}).toTensor();
  } else {
    // One more place, for the values beyond the last candidate. A NaN would break the order of the search.
    const Tensor sorted = indexSelect(all, 0, prim::sort(all, 0, false));
    const Tensor places =
        searchSorted(where(isNan(sorted), highestValue(type), sorted), values, false, false);
    found =
        lt(places, all.size(0)) & eq(prim::gather(prim::pad(sorted, {0}, {1}, 0), {places}, false), values);
  }
  return invert ? ~found : found;
}

}  // namespace

void addSortOperators(OperatorTable& table) {
  table.add("aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
            sort);
  table.add(
      "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, "
      "Tensor indices)",
      [](const Tensor& x, Ignored /*stable*/, int64_t dim, bool descending) {
        return sort(x, dim, descending);
      });
  table.add("aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor",
            [](const Tensor& x, int64_t dim, bool descending) { return sort(x, dim, descending)[1]; });
  table.add("aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor",
            [](const Tensor& x, Ignored /*stable*/, int64_t dim, bool descending) {
              return sort(x, dim, descending)[1];
            });
  addUnary(table, "msort", [](const Tensor& x) { return sort(x, 0, false)[0]; });
  table.add(
      "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, "
      "Tensor indices)",
      topK);
  table.add(
      "aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor "
      "indices)",
      kthSmallest);
  table.add("aten::median(Tensor self) -> Tensor", medianOfAll<false>);
  table.add("aten::median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
            medianAlong<false>);
  table.add("aten::nanmedian(Tensor self) -> Tensor", medianOfAll<true>);
  table.add(
      "aten::nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      medianAlong<true>);
  table.add(
      "aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool "
      "right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      searchWithOptions);
  table.add(
      "aten::searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, bool "
      "right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      searchWithOptions);
  table.add(
      "aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> "
      "Tensor",
      bucketize);
  table.add(
      "aten::bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> "
      "Tensor",
      bucketize);
  table.add(
      "aten::isin.Tensor_Tensor(Tensor elements, Tensor test_elements, *, bool assume_unique=False, bool "
      "invert=False) -> Tensor",
      isAmong);
  table.add(
      "aten::isin.Tensor_Scalar(Tensor elements, Scalar test_element, *, bool assume_unique=False, bool "
      "invert=False) -> Tensor",
      isAmong);
  table.add(
      "aten::isin.Scalar_Tensor(Scalar element, Tensor test_elements, *, bool assume_unique=False, bool "
      "invert=False) -> Tensor",
      isAmong);
}

}  // namespace ingot::ops
