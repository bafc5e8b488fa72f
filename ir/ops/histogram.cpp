// Totals over bins with given edges, and over segments.
#include "ir/ops/loops.h"

namespace ingot::ops {
namespace {

using Bounds = std::optional<std::vector<double>>;

/// How many of the ascending `edges` are at most each value.
Tensor edgesUpTo(const Tensor& edges, const Tensor& values) {
  return call("aten.searchsorted.Tensor", {edges, values}, {{"right", true}}).toTensor();
}

Tensor evenEdges(const Tensor& values, int64_t bins, const Bounds& bounds, size_t dim) {
  if (bins < 1) fail("there must be at least one bin but there are {}", bins);
  if (bounds && bounds->size() < 2 * dim + 2) fail("the range needs two numbers for each dimension");
  Tensor low = convert(bounds ? (*bounds)[2 * dim] : 0.0, DType::F64);
  Tensor high = convert(bounds ? (*bounds)[(2 * dim) + 1] : 1.0, DType::F64);
  if (!bounds && values.numel() != 0) {
    low = convert(amin(values), DType::F64);
    high = convert(amax(values), DType::F64);
  }
  prim::assertTrue(lt(abs(high - low), kInfinity) & le(low, high),
                   "the range of the values is not finite, or is empty");
  const Tensor margin = convert(eq(low, high), DType::F64) / 2;
  return call("aten.linspace.Tensor_Tensor", {low - margin, high + margin, bins + 1},
              {{"dtype", values.dtype()}})
      .toTensor();
}

/// `points` has one column for each of `edges`. The last bin includes its upper edge.
Tensor countInBins(const Tensor& points, const Tensors& edges, const Tensor& weights, bool isDensity) {
  requireFloat(points);
  const int64_t rank = std::ssize(edges);
  Shape sizes;
  Tensors bins;
  Tensor volumes = convert(1, DType::F64);
  Tensor shares = weights.defined() ? convert(flatten(weights), DType::F64)
                                    : prim::full({points.size(0)}, 1, DType::F64, points.device());
  for (int64_t dim = 0; dim < rank; ++dim) {
    requireRank(edges[dim], 1, "the edges");
    const Tensor values = select(points, 1, dim);
    const Sym count = sizes.emplace_back(edges[dim].size(0) - 1);
    shares = where(ge(values, select(edges[dim], 0, 0)) & le(values, select(edges[dim], 0, -1)), shares, 0);
    bins.push_back(clamp(edgesUpTo(edges[dim], values) - 1, 0, count - 1));
    volumes = volumes * along(narrow(edges[dim], 0, 1, count) - narrow(edges[dim], 0, 0, count), dim, rank);
  }
  const Tensor totals =
      prim::scatter(prim::full(sizes, 0, DType::F64, points.device()), bins, shares, Combiner::Sum, false);
  return convert(isDensity ? totals / sum(totals) / volumes : totals, points.dtype());
}

Tensors histogram(const Tensor& self, const Tensor& edges, const Tensor& weights, bool isDensity) {
  return {countInBins(reshaped(self, {self.numel(), 1}), {edges}, weights, isDensity), fresh(edges)};
}

/// `bins` gives each dimension a count or its edges.
Args jointHistogram(const Tensor& self, const Arg& bins, const Bounds& bounds, const Tensor& weights,
                    bool isDensity) {
  requireMinRank(self, 2);
  const Tensor points = flatten(self, 0, -2);
  const Args each = bins.is<Arg::List>() ? bins.toList() : Args(self.size(-1).value(), bins);
  if (self.size(-1) != each.size())
    fail("there are bins for {} dimensions, but the points have {}", each.size(), self.size(-1).str());
  Tensors edges;
  for (const Arg& own : each)
    edges.push_back(own.is<Tensor>()
                        ? fresh(own.toTensor())
                        : evenEdges(select(points, 1, edges.size()), own.toInt(), bounds, edges.size()));
  return {countInBins(points, edges, weights, isDensity), edges};
}

Tensor reduceSegments(const Tensor& data, const std::string& name, const Tensor& lengths,
                      const Tensor& indices, const Tensor& offsets, int64_t axis, Ignored /*unsafe*/,
                      const std::optional<Scalar>& initial) {
  if (indices.defined() || lengths.defined() == offsets.defined())
    fail("segments need either lengths or offsets");
  const std::optional<Combiner> combiner = combinerFromName(name == "mean" ? "sum" : name);
  if (!combiner || combiner > Combiner::Min) fail("there is no reduction '{}'", name);
  const int64_t dim = wrapDim(axis, data.rank());
  const Tensor given = convert(lengths.defined() ? lengths : offsets, DType::I64);
  requireRank(given, dim + 1, "the segments");
  const Shape none(dim + 1);
  const Tensor edges =
      lengths.defined() ? prim::pad(cumsum(given, -1), replaced(none, dim, 1), none, 0) : given;
  const Sym count = edges.size(-1) - 1;
  const auto spread = [&](const Tensor& x) {
    return reshaped(x, joined(x.sizes(), Shape(data.rank() - dim - 1, 1)));
  };
  Tensors places;
  for (int64_t each = 0; each < data.rank(); ++each) places.push_back(coordinate(data, each));
  // What lies before the first segment or after the last goes to a place of its own.
  places[dim] =
      spread(edgesUpTo(edges, expanded(arange(data.size(dim), data.device()), leadingSizes(data, dim + 1))));
  constexpr std::array kIdentities = {0.0, 1.0, -kInfinity, kInfinity};
  const Tensor values = widen(data);
  const Tensor start = prim::full(replaced(data.sizes(), dim, count + 2),
                                  initial.value_or(kIdentities.at(static_cast<size_t>(*combiner))),
                                  values.dtype(), data.device());
  const Tensor totals = narrow(prim::scatter(start, places, values, combiner, false), dim, 1, count);
  const Tensor sizes = spread(narrow(edges, -1, 1, count) - narrow(edges, -1, 0, count));
  return inFormat(
      convert(name == "mean" ? totals / (initial ? maximum(sizes, 1) : sizes) : totals, data.dtype()));
}

}  // namespace

void addHistogramOperators(OperatorTable& table) {
  table.add(
      "aten::histogram.bins_tensor(Tensor self, Tensor bins, *, Tensor? weight=None, bool density=False) -> "
      "(Tensor hist, Tensor bin_edges)",
      histogram);
  table.add(
      "aten::histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, Tensor? weight=None, bool "
      "density=False) -> (Tensor hist, Tensor bin_edges)",
      [](const Tensor& x, int64_t bins, const Bounds& bounds, const Tensor& weights, bool isDensity) {
        return histogram(x, evenEdges(x, bins, bounds, 0), weights, isDensity);
      });
  for (const std::string_view head : {"(Tensor self, int[] bins", ".int_bins(Tensor self, int bins",
                                      ".TensorList_bins(Tensor self, Tensor[] bins"}) {
    table.add(fmt::format("aten::histogramdd{}, float[]? range=None, Tensor? weight=None, bool "
                          "density=False) -> (Tensor hist, Tensor[] bin_edges)",
                          head),
              jointHistogram);
  }
  table.add(
      "aten::segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, Tensor? "
      "offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None) -> Tensor",
      reduceSegments);
}

}  // namespace ingot::ops
