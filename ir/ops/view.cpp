// Operators whose result shares its argument's storage.
#include <algorithm>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/storage_views.h"
#include "ir/ops/families.h"
#include "ir/ops/uncertain_copy.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensor alias(const Tensor& self) { return prim::permute(self, dimRange(0, self.rank())); }

/// Fills in the size given as -1.
Shape inferSizes(const Shape& wanted, const Shape& source) {
  const Sym count = product(source);
  const auto misfit = [&] {
    return fmt::format("sizes {} do not fit the {} elements of sizes {}", toString(wanted), count.str(),
                       toString(source));
  };
  Shape sizes = wanted;
  const auto unknown = std::ranges::find(sizes, Sym(-1));
  if (unknown != sizes.end()) {
    *unknown = 1;
    const Sym known = product(sizes);
    if (known == 0)
      fail("cannot infer the -1 in {}, because the other sizes multiply to zero", toString(wanted));
    const std::optional<Sym> exact = exactDiv(count, known);
    *unknown = exact ? *exact : floorDiv(count, known);
  }
  if (std::ranges::any_of(sizes, [](const Sym& size) { return provenLess(size, 0); })) throw Error(misfit());
  if (product(sizes) != count) prim::check(isEqual(product(sizes), count), misfit());
  return sizes;
}

bool isViewable(const TensorMeta& source, const Shape& sizes) {
  return viewStrides(source, sizes).has_value();
}

Tensor reshapeTo(const Tensor& self, const Shape& sizes) {
  return guardingReshape(self, prim::reshape(self, inferSizes(sizes, self.sizes())));
}

Tensor viewAs(const Tensor& self, const Shape& wanted) {
  const Shape sizes = inferSizes(wanted, self.sizes());
  if (!isViewable(self.meta(), sizes)) {
    fail("sizes {} with strides {} cannot be viewed as {}; use reshape", toString(self.sizes()),
         toString(self.strides()), toString(sizes));
  }
  return prim::reshape(self, sizes);
}

/// The sizes of `x` with dimensions `first` to `last` replaced by `middle`.
Shape spliced(const Tensor& x, int64_t first, int64_t last, const Shape& middle) {
  return joined(joined(leadingSizes(x, first), middle), trailingSizes(x, x.rank() - last - 1));
}

Tensor flattenDims(const Tensor& self, int64_t first, int64_t last) {
  first = wrapDim(first, self.rank());
  last = wrapDim(last, self.rank());
  if (first > last) fail("start_dim {} comes after end_dim {}", first, last);
  if (self.rank() == 0) return withRank(self, 1);
  const Shape sizes = spliced(self, first, last, {product(sizesAt(self, dimRange(first, last + 1)))});
  return guardingReshape(self, reshaped(self, sizes));
}

Tensor unflatten(const Tensor& self, int64_t dim, const Shape& sizes) {
  requireMinRank(self, 1);
  dim = wrapDim(dim, self.rank());
  return prim::reshape(self, spliced(self, dim, dim, inferSizes(sizes, {self.size(dim)})));
}

Tensor insertDim(const Tensor& self, int64_t dim) {
  dim = wrapDim(dim, self.rank() + 1);
  return prim::reshape(self, spliced(self, dim, dim - 1, {1}));
}

Tensor squeeze(const Tensor& self, const Dims& wanted) {
  Dims dims = wrapDims(wanted, self.rank());
  std::erase_if(dims, [&](int64_t dim) {
    if (self.rank() == 0) return true;
    const Sym& size = self.size(dim);
    if (size == 1) return false;
    require(1 - isEqual(size, 1), "size {} must not be 1, because squeeze would then remove it", size.str());
    return true;
  });
  return dims.empty() ? alias(self) : dropDims(self, dims);
}

Tensor squeezeAll(const Tensor& self) { return squeeze(self, dimRange(0, self.rank())); }

Tensor squeezeOne(const Tensor& self, int64_t dim) { return squeeze(self, {dim}); }

Tensor permuteDims(const Tensor& self, const Dims& dims) {
  if (std::ssize(dims) != self.rank())
    fail("cannot permute sizes {} by {} dimensions", toString(self.sizes()), dims.size());
  return prim::permute(self, wrapDims(dims, self.rank()));
}

Tensor swapDims(const Tensor& self, int64_t a, int64_t b) {
  Dims dims = dimRange(0, self.rank());
  a = wrapDim(a, self.rank());
  b = wrapDim(b, self.rank());
  if (a != b) std::swap(dims[a], dims[b]);
  return prim::permute(self, dims);
}

Tensor transposeMatrix(const Tensor& self) {
  if (self.rank() > 2) fail("expected at most 2 dimensions but got sizes {}", toString(self.sizes()));
  return swapDims(self, 0, -1);
}

Tensor transposeBatch(const Tensor& self) { return self.rank() == 0 ? alias(self) : swapDims(self, -2, -1); }

Tensor reverseDims(const Tensor& self) {
  Dims dims = dimRange(0, self.rank());
  std::ranges::reverse(dims);
  return prim::permute(self, dims);
}

Tensor moveDims(const Tensor& self, const Dims& sources, const Dims& destinations) {
  if (sources.size() != destinations.size())
    fail("cannot move {} dimensions to {} places", sources.size(), destinations.size());
  const Dims from = wrapDims(sources, self.rank());
  const Dims to = wrapDims(destinations, self.rank());
  if (self.rank() == 0) return alias(self);
  Dims order(self.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    if (!contains(from, dim)) *std::ranges::find(order, -1) = dim;
  }
  return prim::permute(self, order);
}

Tensor moveOneDim(const Tensor& self, int64_t from, int64_t to) { return moveDims(self, {from}, {to}); }

Tensor expandTo(const Tensor& self, Shape sizes) {
  const int64_t added = std::ssize(sizes) - self.rank();
  if (added < 0)
    fail("cannot expand sizes {} to the fewer dimensions of {}", toString(self.sizes()), toString(sizes));
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    if (sizes[added + dim] == -1) sizes[added + dim] = self.size(dim);
  }
  return prim::expand(self, sizes);
}

Tensor slice(const Tensor& self, int64_t dim, const std::optional<Sym>& start, const std::optional<Sym>& end,
             const Sym& step) {
  requireMinRank(self, 1);
  const SliceRange range = sliceRange(self.size(dim), start, end, step);
  return prim::slice(self, wrapDim(dim, self.rank()), range.start, range.length, step);
}

Tensor narrowTo(const Tensor& self, int64_t dim, const Sym& start, const Sym& length) {
  requireMinRank(self, 1);
  const Sym first = wrapIndex(start, self.size(dim));
  require(min(isLessEqual(0, min(first, length)), isLessEqual(first + length, self.size(dim))),
          "{} elements from {} do not lie within dimension {} of sizes {}", length.str(), start.str(), dim,
          toString(self.sizes()));
  return prim::slice(self, wrapDim(dim, self.rank()), first, length);
}

Tensor unfold(const Tensor& self, int64_t dim, int64_t size, int64_t step) {
  dim = wrapDim(dim, self.rank());
  const Sym length = self.rank() == 0 ? 1 : self.size(dim);
  if (step <= 0 || size < 0)
    fail("expected a positive step and a non-negative size but got {} and {}", step, size);
  require(isLessEqual(size, length), "a window of {} does not fit dimension {} of sizes {}", size, dim,
          toString(self.sizes()));
  if (self.rank() == 0) return prim::expand(self, {size});
  AffineMap map = identityMap(self.sizes());
  map.sizes[dim] = floorDiv(length - size, step) + 1;
  map.steps[(dim * self.rank()) + dim] = step;
  map.sizes.emplace_back(size);
  map.steps = joined(map.steps, replaced(Shape(self.rank(), 0), dim, 1));
  return prim::affine(self, map);
}

Tensor asStrided(const Tensor& self, const Shape& sizes, const Shape& strides,
                 const std::optional<Sym>& offset) {
  return prim::restride(self, sizes, strides, offset ? *offset - self.meta().offset : 0);
}

Tensor itself(const Tensor& self) { return self; }

void addReshapes(OperatorTable& table) {
  table.add("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)", viewAs);
  table.add("aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)",
            [](const Tensor& x, const Tensor& other) { return viewAs(x, other.sizes()); });
  table.add("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor", reshapeTo);
  table.add("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", reshapeTo);
  table.add("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
            [](const Tensor& x, const Tensor& other) { return reshapeTo(x, other.sizes()); });
  table.add("aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
            flattenDims);
  table.add("aten::ravel(Tensor(a) self) -> Tensor(a)",
            [](const Tensor& x) { return reshapeTo(contiguous(x), {x.numel()}); });
  table.add("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)", unflatten);
  table.add("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", insertDim);
  table.add("aten::squeeze(Tensor(a) self) -> Tensor(a)", squeezeAll);
  table.add("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", squeezeOne);
  table.add("aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", squeeze);
  addUnary(table, "atleast_1d", [](const Tensor& x) { return withRank(x, 1); });
  addUnary(table, "atleast_2d", [](const Tensor& x) { return withRank(x, 2); });
  addUnary(table, "atleast_3d",
           [](const Tensor& x) { return x.rank() < 3 ? insertDim(withRank(x, 2), 2) : x; });
}

void addPermutations(OperatorTable& table) {
  table.add("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", permuteDims);
  table.add("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", swapDims);
  table.add("aten::t(Tensor(a) self) -> Tensor(a)", transposeMatrix);
  table.add("aten::matrix_H(Tensor(a) self) -> Tensor(a)", transposeMatrix);
  table.add("aten::numpy_T(Tensor(a) self) -> Tensor(a)", reverseDims);
  table.add("aten::mT(Tensor(a) self) -> Tensor(a)", transposeBatch);
  table.add("aten::mH(Tensor(a) self) -> Tensor(a)", transposeBatch);
  table.add("aten::movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)", moveOneDim);
  table.add("aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)", moveDims);
}

Tensor resize(const Tensor& self, const Shape& sizes, std::optional<MemoryFormat> format) {
  if (format && format != MemoryFormat::Contiguous) fail("resize_ supports only the contiguous format");
  for (const Sym& size : sizes) require(isLessEqual(0, size), "cannot resize to {}", toString(sizes));
  return handlerFor({self}).resized(self, sizes);
}

Tensor takeStorage(const Tensor& self, const Tensor& source) {
  if (self.dtype() != source.dtype() || self.device() != source.device()) {
    fail("set_ cannot turn {} into {}", self.meta().str(), source.meta().str());
  }
  return alias(source);
}

/// Each gives the view that its argument turns into, and `call` then changes the argument. In a graph nothing
/// needs changing, because every later use there names the result.
void addMetadataChanges(OperatorTable& table) {
  table.add(
      "aten::resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
      resize);
  table.add("aten::set_.source_Tensor(Tensor(a!) self, Tensor source) -> Tensor(a!)", takeStorage)
      .swapsStorage();
  table.add("aten::unsqueeze_(Tensor(a!) self, int dim) -> Tensor(a!)", insertDim);
  table.add("aten::squeeze_(Tensor(a!) self) -> Tensor(a!)", squeezeAll);
  table.add("aten::squeeze_.dim(Tensor(a!) self, int dim) -> Tensor(a!)", squeezeOne);
  table.add("aten::squeeze_.dims(Tensor(a!) self, int[] dim) -> Tensor(a!)", squeeze);
  table.add("aten::transpose_(Tensor(a!) self, int dim0, int dim1) -> Tensor(a!)", swapDims);
  table.add("aten::t_(Tensor(a!) self) -> Tensor(a!)", transposeMatrix);
  table.add(
      "aten::as_strided_(Tensor(a!) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> "
      "Tensor(a!)",
      asStrided);
}

}  // namespace

void addViewOperators(OperatorTable& table) {
  addMetadataChanges(table);
  addReshapes(table);
  addPermutations(table);
  table.add("aten::alias(Tensor(a) self) -> Tensor(a)", alias);
  table.add("aten::detach(Tensor(a) self) -> Tensor(a)", alias);
  table.add("aten::detach_(Tensor(a!) self) -> Tensor(a!)", itself);
  table.add("aten::lift_fresh(Tensor(a) self) -> Tensor(a)", itself);
  // These change only complex tensors.
  table.add("aten::real(Tensor(a) self) -> Tensor(a)", itself);
  table.add("aten::conj(Tensor(a) self) -> Tensor(a)", itself);
  table.add("aten::resolve_conj(Tensor(a) self) -> Tensor(a)", itself);
  table.add("aten::resolve_neg(Tensor(a) self) -> Tensor(a)", itself);
  table.add("aten::positive(Tensor(a) self) -> Tensor(a)", itself);
  table.add("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)",
            [](const Tensor& x, const Shape& sizes, Ignored /*implicit*/) { return expandTo(x, sizes); });
  table.add("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
            [](const Tensor& x, const Tensor& other) { return expandTo(x, other.sizes()); });
  table.add("aten::broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)", expandTo);
  table.add(
      "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> "
      "Tensor(a)",
      slice);
  table.add("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)", narrowTo);
  table.add("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)",
            [](const Tensor& x, int64_t dim, const Sym& index) {
              return prim::affine(x, selectMap(x.sizes(), dim, index));
            });
  table.add("aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
            [](const Tensor& x, int64_t offset, int64_t a, int64_t b) {
              return prim::affine(x, diagonalMap(x.sizes(), offset, a, b));
            });
  table.add("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)", unfold);
  table.add(
      "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> "
      "Tensor(a)",
      asStrided);
}

}  // namespace ingot::ops
