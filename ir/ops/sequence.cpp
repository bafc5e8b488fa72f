// Operators on a dimension as a sequence of samples: slopes, runs, rotations and combinations.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// The slope of the parabola through each three neighbours. `spacing` is a number, or the samples'
/// coordinates. The formulas are PyTorch's, so an infinite sample reaches the same slopes.
Tensor slopeAlong(const Tensor& y, int64_t dim, const Tensor& spacing, int64_t edgeOrder) {
  const Sym& count = y.size(dim);
  if (edgeOrder != 1 && edgeOrder != 2) fail("the edge order must be 1 or 2 but is {}", edgeOrder);
  require(isLess(edgeOrder, count), "an edge order of {} needs more than {} samples", edgeOrder, count.str());
  const auto part = [&](const Tensor& x, const Sym& first, const Sym& length = 1) {
    return narrow(x, dim, first, length);
  };
  const auto rise = [&](const Tensor& x, const Sym& first, const Sym& length = 1, int64_t distance = 1) {
    return part(x, first + distance, length) - part(x, first, length);
  };
  const auto weighted = [&](const Sym& first, const Sym& length, const Tensor& a, const Tensor& b,
                            const Tensor& c) {
    return (part(y, first, length) * a) + (part(y, first + 1, length) * b) + (part(y, first + 2, length) * c);
  };
  const Sym inner = count - 2;

  if (spacing.rank() == 0) {
    const Tensor first = edgeOrder == 1 ? rise(y, 0) : weighted(0, 1, -1.5, 2.0, -0.5);
    const Tensor last = edgeOrder == 1 ? rise(y, inner) : weighted(inner - 1, 1, 0.5, -2.0, 1.5);
    return cat({first / spacing, rise(y, 0, inner, 2) / 2 / spacing, last / spacing}, dim);
  }

  const Tensor x = along(spacing, dim, y.rank());
  // For `length` parabolas from sample `first` on, at their first, middle or last sample.
  const auto parabolas = [&](const Sym& first, const Sym& length, int64_t at) {
    const Tensor p = rise(x, first, length);
    const Tensor q = rise(x, first + 1, length);
    const Tensors numerators = at == 0   ? Tensors{-((2 * p) + q), p + q, -p}
                               : at == 1 ? Tensors{-q, q - p, p}
                                         : Tensors{q, -(p + q), (2 * q) + p};
    return weighted(first, length, numerators[0] / (p * (p + q)), numerators[1] / (p * q),
                    numerators[2] / (q * (p + q)));
  };
  const Tensor first = edgeOrder == 1 ? rise(y, 0) / rise(x, 0) : parabolas(0, 1, 0);
  const Tensor last = edgeOrder == 1 ? rise(y, inner) / rise(x, inner) : parabolas(inner - 1, 1, 2);
  return cat({first, parabolas(0, inner, 1), last}, dim);
}

/// `spacing` and `wanted` may each be None, one value or a list.
Tensors gradient(const Tensor& self, const Arg& spacing, const Arg& wanted, int64_t edgeOrder) {
  Dims dims = dimRange(0, self.rank());
  if (!wanted.isNone())
    dims = wrapDims(wanted.is<Args>() ? wanted.toDims() : Dims{wanted.toInt()}, self.rank());
  const Tensors spacings = spacing.is<Args>()
                               ? spacing.toTensors()
                               : Tensors(dims.size(), spacing.isNone() ? Tensor(1) : spacing.toTensor());
  if (spacings.size() != dims.size())
    fail("there are {} spacings for {} dimensions", spacings.size(), dims.size());
  Tensors slopes;
  for (size_t i = 0; i < dims.size(); ++i)
    slopes.push_back(slopeAlong(self, dims[i], spacings[i], edgeOrder));
  return slopes;
}

/// The least of the commonest values, and where it last occurs.
Tensors mode(const Tensor& self, int64_t wanted, bool keepDim) {
  const Tensor x = withRank(self, 1);
  const int64_t dim = wrapDim(wanted, x.rank());
  const Tensor order = prim::sort(x, dim, false);
  const Tensor sorted = gather(x, dim, order);
  const Tensor places = coordinate(x, dim);
  const Tensor before = indexSelect(sorted, dim, maximum(arange(x.size(dim), x.device()) - 1, 0));
  const Tensor runLengths = places - prim::scan(where(ne(sorted, before), places, 0), Combiner::Max, dim);
  const Tensor end = argmax(runLengths, dim, true);
  Tensors results = {gather(sorted, dim, end), gather(order, dim, end)};
  for (Tensor& result : results) result = keepDim && self.rank() > 0 ? result : dropDims(result, {dim});
  return results;
}

Tensor combinations(const Tensor& self, int64_t length, bool repeats) {
  requireRank(self, 1);
  if (length < 0) fail("the length must not be negative but is {}", length);
  if (length == 0) return prim::full({0}, 0, self.dtype(), self.device());
  Tensor ascends = prim::full(Shape(length, self.size(0)), true, DType::Bool, self.device());
  const Sym choices = self.size(0) + (repeats ? length - 1 : 0);
  Sym count = choices;
  for (int64_t dim = 1; dim < length; ++dim) {
    ascends = ascends & (repeats ? le : lt)(coordinate(ascends, dim - 1), coordinate(ascends, dim));
    count = floorDiv(count * (choices - dim), dim + 1);
  }
  return prim::gather(self, {call("aten.nonzero_static.default", {ascends}, {{"size", count}}).toTensor()},
                      false);
}

Tensor concatenateChunks(Tensors tensors, int64_t wanted, int64_t chunks) {
  if (tensors.empty() || chunks < 1) fail("expected at least one tensor and one chunk");
  const int64_t dim = wrapDim(wanted, tensors[0].rank());
  for (Tensor& x : tensors) {
    const Sym length = ceilDiv(x.size(dim), chunks);
    x = padOrCrop(x, Shape(x.rank()), replaced(Shape(x.rank()), dim, (length * chunks) - x.size(dim)), 0);
    x = reshaped(
        x, joined(leadingSizes(x, dim), {chunks, length * product(trailingSizes(x, x.rank() - dim - 1))}));
  }
  return cat(tensors, dim + 1);
}

}  // namespace

void addSequenceOperators(OperatorTable& table) {
  for (const std::string_view overload : {"scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None",
                                          "scalararray(Tensor self, *, Scalar spacing, int[] dim",
                                          "scalarrayint(Tensor self, *, Scalar[] spacing, int? dim=None",
                                          "scalarrayarray(Tensor self, *, Scalar[] spacing, int[] dim",
                                          "tensorarrayint(Tensor self, *, Tensor[] spacing, int? dim=None",
                                          "tensorarray(Tensor self, *, Tensor[] spacing, int[] dim"}) {
    table.add(fmt::format("aten::gradient.{}, int edge_order=1) -> Tensor[]", overload), gradient);
  }
  table.add("aten::gradient.array(Tensor self, *, int[] dim, int edge_order=1) -> Tensor[]",
            [](const Tensor& x, const Arg& dims, int64_t order) { return gradient(x, {}, dims, order); });
  table.add("aten::mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
            mode);
  table.add("aten::combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor", combinations);
  table.add("aten::_chunk_cat(Tensor[] tensors, int dim, int num_chunks) -> Tensor", concatenateChunks);
}

}  // namespace ingot::ops
