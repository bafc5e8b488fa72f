// Reading and writing the elements that index tensors name.
#include <algorithm>

#include "ir/ops/data_dependent.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensor asIndex(const Tensor& index) {
  if (!isInteger(index.dtype()))
    fail("an index must be an integer tensor but is {}", torchName(index.dtype()));
  return convert(index, DType::I64);
}

/// Replaces each mask by the coordinates that it selects.
Tensors withoutMasks(const Tensor& self, const Tensors& indices) {
  Tensors result;
  for (const Tensor& index : indices) {
    if (!index.defined() || !isUnsigned(index.dtype())) {
      result.push_back(index);
      continue;
    }
    const int64_t first = std::ssize(result);
    if (index.rank() == 0 || first + index.rank() > self.rank())
      fail("a mask of sizes {} does not fit sizes {}", toString(index.sizes()), toString(self.sizes()));
    requireSizes(index, sizesAt(self, dimRange(first, first + index.rank())), "the mask");
    for (const Tensor& coordinates : nonzeroCoordinates(index)) result.push_back(coordinates);
  }
  return result;
}

/// One coordinate tensor for each dimension of the indexed tensor, and the sizes they broadcast to.
struct Selection {
  Tensors coordinates;
  Shape sizes;
};

/// NumPy's advanced indexing; an undefined index keeps its dimension. The indices' common sizes take the
/// place of the indexed dimensions if those are adjacent, and otherwise come first.
Selection selectionOf(const Tensor& self, Tensors indices) {
  if (std::ssize(indices) > self.rank())
    fail("{} indices are too many for sizes {}", indices.size(), toString(self.sizes()));
  indices.resize(self.rank());
  Dims indexed;
  Dims kept;
  Shape common;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    (indices[dim].defined() ? indexed : kept).push_back(dim);
    if (!indices[dim].defined()) continue;
    indices[dim] = asIndex(indices[dim]);
    common = broadcastShapes(common, indices[dim].sizes());
  }
  if (indexed.empty()) fail("expected at least one index tensor");
  const int64_t place = indexed.back() - indexed.front() + 1 == std::ssize(indexed) ? indexed.front() : 0;
  Shape sizes = sizesAt(self, kept);
  sizes.insert(sizes.begin() + place, common.begin(), common.end());
  for (const int64_t dim : indexed) {
    indices[dim] = reshaped(indices[dim], joined(indices[dim].sizes(), Shape(std::ssize(kept) - place, 1)));
  }
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    const Tensor positions = prim::iota(self.size(kept[i]), self.device());
    indices[kept[i]] = along(positions, i < place ? i : i + std::ssize(common), std::ssize(sizes));
  }
  return {.coordinates = indices, .sizes = sizes};
}

/// Whole slices of `self` along `dim`, as `index_select` takes them. `self` has at least one dimension.
Selection slicesOf(const Tensor& self, int64_t dim, const Tensor& index) {
  requireRank(withRank(index, 1), 1, "the index");
  Tensors indices(wrapDim(dim, self.rank()));
  indices.push_back(withRank(index, 1));
  return selectionOf(self, indices);
}

/// Single elements of `self` along `dim`, as `gather` takes them. `self` has at least one dimension.
Selection elementsOf(const Tensor& self, int64_t dim, const Tensor& given) {
  const Tensor index = withRank(asIndex(given), 1);
  requireRank(index, self.rank(), "the index");
  dim = wrapDim(dim, self.rank());
  Selection selection{.sizes = index.sizes()};
  for (int64_t d = 0; d < self.rank(); ++d) {
    if (d != dim) {
      require(isLessEqual(index.size(d), self.size(d)),
              "the index's sizes {} exceed the input's {} in dimension {}", toString(index.sizes()),
              toString(self.sizes()), d);
    }
    selection.coordinates.push_back(d == dim ? index : coordinate(index, d));
  }
  return selection;
}

Tensor index(const Tensor& self, const Tensors& indices) {
  return prim::gather(self, selectionOf(self, withoutMasks(self, indices)).coordinates, true);
}

Tensor lookUp(const Tensor& weight, const Tensor& indices, Ignored /*paddingIndex*/,
              Ignored /*scaleGradient*/, Ignored /*sparse*/) {
  requireRank(weight, 2, "the weight");
  return prim::gather(weight, selectionOf(weight, {indices}).coordinates, false);
}

Tensor selectSlices(const Tensor& self, int64_t dim, const Tensor& index) {
  const Tensor x = withRank(self, 1);
  const Tensor result = prim::gather(x, slicesOf(x, dim, index).coordinates, false);
  return self.rank() == 0 ? reshape(result, {}) : result;
}

Tensor gatherElements(const Tensor& self, int64_t dim, const Tensor& index, Ignored /*sparseGradient*/) {
  if (index.numel() == 0) return prim::full(index.sizes(), 0, self.dtype(), self.device());
  const Tensor x = withRank(self, 1);
  return reshaped(prim::gather(x, elementsOf(x, dim, index).coordinates, false), index.sizes());
}

Tensor take(const Tensor& self, const Tensor& positions) {
  return prim::gather(flatten(self), {asIndex(positions)}, true);
}

Tensor takeAlong(const Tensor& self, const Tensor& indices, std::optional<int64_t> wanted) {
  if (!wanted) return take(self, flatten(indices));
  requireRank(indices, self.rank(), "the index");
  if (self.rank() == 0) return take(self, indices);
  const int64_t dim = wrapDim(*wanted, self.rank());
  const Shape common = broadcastShapes(replaced(self.sizes(), dim, 1), indices.sizes());
  const Tensor x = expanded(self, replaced(common, dim, self.size(dim)));
  return prim::gather(x, elementsOf(x, dim, expanded(indices, common)).coordinates, true);
}

/// Broadcasts as assignment does, which also drops leading dimensions of size 1.
Tensor assignable(const Tensor& values, const Shape& sizes) {
  return expanded(reshape(values, trailingSizes(values, std::min(values.rank(), std::ssize(sizes)))), sizes);
}

/// `self[:, mask] = values` needs no count of the mask as long as every selected place gets the same values.
/// Otherwise this gives nothing.
Tensor putMasked(const Tensor& self, int64_t dim, const Tensor& mask, const Tensor& values, bool accumulate) {
  const int64_t after = self.rank() - dim - mask.rank();
  if (after < 0)
    fail("a mask of sizes {} has too many dimensions for sizes {}", toString(mask.sizes()),
         toString(self.sizes()));
  requireSizes(mask, sizesAt(self, dimRange(dim, dim + mask.rank())), "the mask");
  if (values.rank() > after && product(leadingSizes(values, values.rank() - after)) != 1) return {};
  const Tensor update = assignable(values, trailingSizes(self, after));
  const Tensor chosen = reshaped(mask, joined(mask.sizes(), Shape(after, 1)));
  return withStrides(where(chosen, accumulate ? self + update : update, self), stridesLike(self));
}

Tensor put(const Tensor& self, const Tensors& indices, const Tensor& given, bool accumulate) {
  if (given.rank() > 0) requireSameType(self, "the input", given, "the values");
  const Tensor values = convert(given, self.dtype());
  const auto first = std::ranges::find_if(indices, &Tensor::defined);
  if (std::ranges::count_if(indices, &Tensor::defined) == 1 && isUnsigned(first->dtype())) {
    if (Tensor result = putMasked(self, first - indices.begin(), *first, values, accumulate);
        result.defined())
      return result;
  }
  const Selection selection = selectionOf(self, withoutMasks(self, indices));
  const std::optional<Combiner> combiner = accumulate ? std::optional(Combiner::Sum) : std::nullopt;
  return prim::scatter(self, selection.coordinates, assignable(values, selection.sizes), combiner, true);
}

/// How a scatter merges its source into the places it names.
struct Merge {
  std::optional<Combiner> combiner;
  bool averages = false;
  bool includesSelf = true;
  bool wraps = false;
};

Merge mergeNamed(const std::string& name, bool includesSelf = true) {
  Merge merge{.combiner = Combiner::Sum, .averages = name == "mean", .includesSelf = includesSelf};
  if (name == "prod" || name == "multiply") {
    merge.combiner = Combiner::Prod;
  } else if (name == "amax") {
    merge.combiner = Combiner::Max;
  } else if (name == "amin") {
    merge.combiner = Combiner::Min;
  } else if (name != "sum" && name != "add" && name != "mean") {
    fail("the reduction must be sum, prod, mean, amax or amin but is '{}'", name);
  }
  return merge;
}

Scalar identityOf(std::optional<Combiner> combiner, DType type) {
  if (combiner == Combiner::Max) return lowestValue(type);
  if (combiner == Combiner::Min) return highestValue(type);
  return combiner == Combiner::Prod ? 1 : 0;
}

Tensor mergeInto(const Tensor& self, const Selection& selection, const Tensor& source, const Merge& merge) {
  const auto scatter = [&](const Tensor& base, const Tensor& values, std::optional<Combiner> combiner) {
    return prim::scatter(base, selection.coordinates,
                         expanded(convert(values, base.dtype()), selection.sizes), combiner, merge.wraps);
  };
  if (source.isNumber()) {
    requireFits(source.number(), self.dtype());
  } else {
    requireSameType(self, "the input", source, "the source");
  }
  const Tensor base = merge.includesSelf ? self : scatter(self, identityOf(merge.combiner, self.dtype()), {});
  if (!merge.averages) return scatter(base, source, merge.combiner);
  const Tensor totals = scatter(widen(base), source, merge.combiner);
  const Tensor start = prim::full(self.sizes(), merge.includesSelf ? 1 : 0, DType::I64, self.device());
  const Tensor counts = convert(maximum(scatter(start, 1, Combiner::Sum), 1), totals.dtype());
  return isFloat(self.dtype()) ? convert(totals / counts, self.dtype()) : floorDivide(totals, counts);
}

Tensor scatterElements(const Tensor& self, int64_t dim, const Tensor& index, Tensor source,
                       const Merge& merge) {
  if (index.numel() == 0) return inFormat(fresh(self));
  const Tensor x = withRank(self, 1);
  const Selection selection = elementsOf(x, dim, index);
  if (!source.isNumber()) {
    source = withRank(source, 1);
    requireRank(source, x.rank(), "the source");
    for (int64_t d = 0; d < x.rank(); ++d) {
      if (source.size(d) != selection.sizes[d]) source = narrow(source, d, 0, selection.sizes[d]);
    }
  }
  return inFormat(reshaped(mergeInto(x, selection, source, merge), self.sizes()));
}

Tensor scatterSlices(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                     const Merge& merge) {
  const Tensor x = withRank(self, 1);
  const Selection selection = slicesOf(x, dim, index);
  if (source.rank() > 0) requireSizes(source, selection.sizes, "the source");
  return reshaped(mergeInto(x, selection, source, merge), self.sizes());
}

Tensor scatterPlain(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return scatterElements(self, dim, index, source, {});
}

Tensor scatterReducing(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                       const std::string& name) {
  return scatterElements(self, dim, index, source, mergeNamed(name));
}

Tensor fillSlices(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  requireRank(value, 0, "the value");
  return scatterSlices(self, dim, index, value.isNumber() ? value : convert(value, self.dtype()),
                       {.wraps = true});
}

Tensor maskedScatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  requireSameType(self, "the input", source, "the source");
  const Shape sizes = broadcastShapes(self.sizes(), mask.sizes());
  const Tensor chosen = expanded(mask, sizes);
  // The extra leading element serves the places before the first true one, even if the source is empty.
  const Tensor values = prim::pad(flatten(source), {1}, {0}, 0);
  return inFormat(
      where(chosen, prim::gather(values, {reshaped(cumsum(flatten(chosen), 0), sizes)}, false), self));
}

void addScatters(OperatorTable& table) {
  table.add("aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor", scatterPlain)
      .inPlace();
  table.add("aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor", scatterPlain)
      .inPlace();
  table
      .add("aten::scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor",
           scatterReducing)
      .inPlace();
  table
      .add(
          "aten::scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) -> "
          "Tensor",
          scatterReducing)
      .inPlace();
  table
      .add("aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
           [](const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
             return scatterElements(x, dim, index, source, {.combiner = Combiner::Sum});
           })
      .inPlace();
  table
      .add(
          "aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, bool "
          "include_self=True) -> Tensor",
          [](const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, const std::string& name,
             bool includeSelf) {
            return scatterElements(x, dim, index, source, mergeNamed(name, includeSelf));
          })
      .inPlace();
  table.add("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", maskedScatter)
      .inPlace();
}

void addIndexedWrites(OperatorTable& table) {
  table
      .add("aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
           put)
      .inPlace();
  table.add(
      "aten::_unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> "
      "Tensor",
      put);
  table
      .add("aten::index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor",
           [](const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
             return inFormat(scatterSlices(x, dim, index, source, {}));
           })
      .inPlace();
  table
      .add("aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor",
           [](const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
             const Tensor scaled =
                 alpha.is(1) ? source : pointwise(ScalarOp::Mul, {source, alpha}, source.dtype());
             return inFormat(scatterSlices(x, dim, index, scaled, {.combiner = Combiner::Sum}));
           })
      .inPlace();
  table
      .add(
          "aten::index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, bool "
          "include_self=True) -> Tensor",
          [](const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, const std::string& name,
             bool includeSelf) {
            return inFormat(scatterSlices(x, dim, index, source, mergeNamed(name, includeSelf)));
          })
      .inPlace();
  table
      .add("aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
           fillSlices)
      .inPlace();
  table
      .add("aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
           fillSlices)
      .inPlace();
}

Tensor overwrite(const Tensor& self, const Tensor& source, const AffineMap& map) {
  requireSizes(source, map.sizes, "the source");
  return prim::overwrite(self, convert(source, self.dtype()), map);
}

Tensor overwriteSlice(const Tensor& self, const Tensor& source, int64_t dim, const std::optional<Sym>& start,
                      const std::optional<Sym>& end, const Sym& step) {
  requireMinRank(self, 1);
  dim = wrapDim(dim, self.rank());
  const SliceRange range = sliceRange(self.size(dim), start, end, step);
  return overwrite(self, source,
                   affineMapOf(Primitive::Slice, self.sizes(), {self, dim, range.start, range.length, step}));
}

Tensor putFlat(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulates) {
  require(isEqual(index.numel(), source.numel()), "there are {} indices for {} values", index.numel().str(),
          source.numel().str());
  const Tensor result = prim::scatter(flatten(self), {asIndex(flatten(index))}, flatten(source),
                                      accumulates ? std::optional(Combiner::Sum) : std::nullopt, true);
  return withStrides(reshaped(result, self.sizes()), stridesLike(self));
}

Tensors clamped(const Tensor& self, Tensors indices) {
  for (int64_t dim = 0; dim < std::ssize(indices); ++dim) {
    if (indices[dim].defined()) indices[dim] = clamp(indices[dim], -self.size(dim), self.size(dim) - 1);
  }
  return indices;
}

/// The coordinates of the first `count` elements that are not zero, followed by `fill`.
Tensor firstNonzero(const Tensor& self, const Sym& count, int64_t fill) {
  if (self.rank() == 0 || self.numel() == 0)
    return prim::full({count, self.rank()}, fill, DType::I64, self.device());
  const Tensor totals = cumsum(flatten(convert(self, DType::Bool)), 0);
  const Tensor places = call("aten.bucketize.Tensor", {arange(count, self.device()) + 1, totals}).toTensor();
  Tensors columns;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    const Tensor position =
        floorDivide(places, product(trailingSizes(self, self.rank() - 1 - dim))) % self.size(dim);
    columns.push_back(where(lt(places, self.numel()), position, fill));
  }
  return stack(columns, 1);
}

}  // namespace

void addIndexingOperators(OperatorTable& table) {
  table.add("aten::_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill) -> Tensor",
            [](const Tensor& x, const Tensor& mask, const Tensors& indices, const Scalar& fill) {
              if (x.numel() == 0)
                return prim::full(selectionOf(x, indices).sizes, fill, x.dtype(), x.device());
              return pointwise(ScalarOp::Where, {mask, index(x, clamped(x, indices)), fill}, x.dtype());
            });
  table.add(
      "aten::_unsafe_masked_index_put_accumulate(Tensor self, Tensor mask, Tensor?[] indices, Tensor values) "
      "-> Tensor",
      [](const Tensor& x, const Tensor& mask, const Tensors& indices, const Tensor& values) {
        if (x.numel() == 0) return fresh(x);
        return put(x, clamped(x, indices), pointwise(ScalarOp::Where, {mask, values, 0}, x.dtype()), true);
      });
  table.add(
      "aten::as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, SymInt? "
      "storage_offset=None) -> Tensor",
      [](const Tensor& x, const Tensor& source, const Shape& sizes, const Shape& strides,
         const std::optional<Sym>& offset) {
        if (!isDense(x.meta()) || x.meta().offset != 0)
          fail("as_strided_scatter must stay within a dense argument");
        Tensor result = fresh(x);
        prim::write(call("aten.as_strided.default", {result, sizes, strides, offset}).toTensor(),
                    convert(source, x.dtype()));
        return result;
      });
  table.add("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", index);
  table.add("aten::_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", index);
  table.add(
      "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
      "bool sparse=False) -> Tensor",
      lookUp);
  table.add("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", selectSlices);
  table.add("aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
            gatherElements);
  table.add("aten::take(Tensor self, Tensor index) -> Tensor", take);
  table.add("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor", takeAlong);
  addScatters(table);
  addIndexedWrites(table);
  table.add(
      "aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt "
      "step=1) -> Tensor",
      overwriteSlice);
  table.add("aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
            [](const Tensor& x, const Tensor& source, int64_t dim, const Sym& position) {
              return overwrite(x, source, selectMap(x.sizes(), dim, position));
            });
  table.add("aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
            [](const Tensor& x, const Tensor& source, int64_t offset, int64_t a, int64_t b) {
              return overwrite(x, source, diagonalMap(x.sizes(), offset, a, b));
            });
  table.add("aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor", putFlat)
      .inPlace();
  table.add("aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor", firstNonzero);
}

}  // namespace ingot::ops
