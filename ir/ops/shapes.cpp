#include "ir/ops/shapes.h"

#include <algorithm>
#include <numeric>

#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

/// Whether the strides never fall when dimensions are taken in the order C, W, H, (D,) N.
bool looksChannelsLast(const TensorMeta& meta) {
  if (meta.strides[1] == 0) return false;
  Dims order = {1};
  for (int64_t dim = meta.rank() - 1; dim >= 2; --dim) order.push_back(dim);
  order.push_back(0);
  Sym least = meta.strides[1];
  for (const int64_t dim : order) {
    const Sym& stride = meta.strides[dim];
    if (meta.sizes[dim] == 0 || !(exactDiv(stride, least) || provenLessEqual(least, stride))) return false;
    // [N, 1, 1, 1] fits both formats and counts as contiguous.
    if (dim == 0 && least == meta.strides[1]) return false;
    least = stride * meta.sizes[dim];
    if (least == 0) return false;
  }
  return true;
}

}  // namespace

void requireRank(const Tensor& x, int64_t rank, std::string_view role) {
  if (x.rank() != rank) fail("{} must be {}-dimensional but has sizes {}", role, rank, toString(x.sizes()));
}

void requireMinRank(const Tensor& x, int64_t rank, std::string_view role) {
  if (x.rank() < rank)
    fail("{} must be at least {}-dimensional but has sizes {}", role, rank, toString(x.sizes()));
}

void requireSizes(const Tensor& x, const Shape& sizes, std::string_view role) {
  if (x.sizes() == sizes) return;
  const std::string message =
      fmt::format("{} must have sizes {} but has {}", role, toString(sizes), toString(x.sizes()));
  if (x.sizes().size() != sizes.size()) throw Error(message);
  for (int64_t dim = 0; dim < x.rank(); ++dim) prim::check(isEqual(x.size(dim), sizes[dim]), message);
}

Dims dimRange(int64_t first, int64_t end) {
  Dims dims(std::max<int64_t>(end - first, 0));
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Dims wrapDims(const Dims& dims, int64_t rank) {
  Dims wrapped;
  for (const int64_t given : dims) {
    const int64_t dim = wrapDim(given, rank);
    if (contains(wrapped, dim)) fail("dimension {} is listed twice", dim);
    wrapped.push_back(dim);
  }
  return wrapped;
}

Dims reducedDims(const std::optional<Dims>& dims, int64_t rank) {
  Dims wrapped = wrapDims(dims.value_or(Dims()), rank);
  if (wrapped.empty() || rank == 0) return dimRange(0, rank);
  std::ranges::sort(wrapped);
  return wrapped;
}

bool contains(const Dims& dims, int64_t dim) { return std::ranges::find(dims, dim) != dims.end(); }

Shape sizesAt(const Tensor& x, const Dims& dims) {
  Shape sizes;
  for (const int64_t dim : dims) sizes.push_back(x.size(dim));
  return sizes;
}

Shape leadingSizes(const Tensor& x, int64_t count) { return sizesAt(x, dimRange(0, count)); }

Shape trailingSizes(const Tensor& x, int64_t count) { return sizesAt(x, dimRange(-count, 0)); }

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape replaced(Shape sizes, int64_t dim, const Sym& size) {
  sizes.at(dim) = size;
  return sizes;
}

Dims perDimension(const Dims& values, int64_t count, std::string_view role) {
  if (std::ssize(values) == count) return values;
  if (values.size() != 1) fail("{} must have 1 or {} values but has {}", role, count, values.size());
  Dims repeated(count, values[0]);
  return repeated;
}

Tensor reshaped(const Tensor& x, const Shape& sizes) {
  return x.sizes() == sizes ? x : prim::reshape(x, sizes);
}

Tensor expanded(const Tensor& x, const Shape& sizes) {
  return x.sizes() == sizes ? x : prim::expand(x, sizes);
}

Tensor dropDims(const Tensor& x, const Dims& dims) {
  Dims kept = dimRange(0, x.rank());
  std::erase_if(kept, [&](int64_t dim) { return contains(dims, dim); });
  return reshaped(x, sizesAt(x, kept));
}

Tensor withRank(const Tensor& x, int64_t rank) {
  return x.rank() >= rank ? x : prim::reshape(x, joined(Shape(rank - x.rank(), 1), x.sizes()));
}

Tensor along(const Tensor& vector, int64_t dim, int64_t rank) {
  return reshaped(vector, replaced(Shape(rank, 1), dim, vector.numel()));
}

Tensor coordinate(const Tensor& x, int64_t dim) {
  return along(prim::iota(x.size(dim), x.device()), wrapDim(dim, x.rank()), x.rank());
}

Tensor padOrCrop(const Tensor& x, Shape before, Shape after, const Scalar& value) {
  Tensor result = x;
  Shape grownBefore;
  Shape grownAfter;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    grownBefore.push_back(max(before[dim], 0));
    grownAfter.push_back(max(after[dim], 0));
  }
  const Shape none(x.rank(), 0);
  if (grownBefore != none || grownAfter != none) result = prim::pad(x, grownBefore, grownAfter, value);
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (grownBefore[dim] == before[dim] && grownAfter[dim] == after[dim]) continue;
    const Sym length = x.size(dim) + before[dim] + after[dim];
    require(isLessEqual(0, length), "padding of {} and {} removes more than the {} elements of dimension {}",
            before[dim].str(), after[dim].str(), x.size(dim).str(), dim);
    result = prim::slice(result, dim, grownBefore[dim] - before[dim], length);
  }
  return result;
}

AffineMap identityMap(const Shape& sizes) {
  const size_t rank = sizes.size();
  AffineMap map{.sizes = sizes, .offsets = Shape(rank, 0), .steps = Shape(rank * rank, 0)};
  for (size_t dim = 0; dim < rank; ++dim) map.steps[(dim * rank) + dim] = 1;
  return map;
}

AffineMap diagonalMap(const Shape& sizes, int64_t offset, int64_t dimA, int64_t dimB) {
  const int64_t rank = std::ssize(sizes);
  const Dims pair = wrapDims({dimA, dimB}, rank);
  AffineMap map{.offsets = Shape(rank, 0)};
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (contains(pair, dim)) continue;
    map.sizes.push_back(sizes[dim]);
    map.steps = joined(map.steps, replaced(Shape(rank, 0), dim, 1));
  }
  const Sym startA = max(-Sym(offset), 0);
  const Sym startB = max(Sym(offset), 0);
  map.sizes.push_back(max(min(sizes[pair[0]] - startA, sizes[pair[1]] - startB), 0));
  map.steps = joined(map.steps, replaced(replaced(Shape(rank, 0), pair[0], 1), pair[1], 1));
  if (map.sizes.back() != 0) {
    map.offsets[pair[0]] = startA;
    map.offsets[pair[1]] = startB;
  }
  return map;
}

AffineMap selectMap(const Shape& sizes, int64_t dim, const Sym& index) {
  const int64_t rank = std::ssize(sizes);
  if (rank == 0) fail("cannot select from a 0-dimensional tensor");
  dim = wrapDim(dim, rank);
  require(min(isLessEqual(-sizes[dim], index), isLess(index, sizes[dim])),
          "index {} is out of range for dimension {} of sizes {}", index.str(), dim, toString(sizes));
  AffineMap map = identityMap(sizes);
  map.offsets[dim] = wrapIndex(index, sizes[dim]);
  map.sizes.erase(map.sizes.begin() + dim);
  map.steps.erase(map.steps.begin() + (dim * rank), map.steps.begin() + ((dim + 1) * rank));
  return map;
}

SliceRange sliceRange(const Sym& size, const std::optional<Sym>& start, const std::optional<Sym>& end,
                      const Sym& step) {
  require(isLess(0, step), "a slice's step must be positive but is {}", step.str());
  const auto position = [&](const Sym& index) {
    // Open ends are exported as the extreme integers, on which arithmetic would overflow.
    constexpr int64_t kHuge = kUnbounded / 2;
    if (index.isConstant() && index.value() >= kHuge) return size;
    if (index.isConstant() && index.value() <= -kHuge) return Sym(0);
    if (provenLess(index, 0)) return max(index + size, 0);
    return min(max(wrapIndex(index, size), 0), size);
  };
  const Sym first = start ? position(*start) : 0;
  const Sym last = end ? position(*end) : size;
  // A clipped start mentions the size a second time, which a chain of slices would double at each link.
  const bool isClipped = std::ranges::any_of(size.terms(), [](const Term& term) {
    return term.factors[0]->kind == Atom::Kind::Min || term.factors[0]->kind == Atom::Kind::Max;
  });
  if ((isClipped || last != size) && start && start->isConstant() && start->value() > 0 &&
      start->value() < kUnbounded / 2)
    return {.start = isClipped ? *start : first, .length = ceilDiv(max(last - *start, 0), step)};
  return {.start = first, .length = ceilDiv(last == size ? size - first : max(last - first, 0), step)};
}

Sym wrapIndex(const Sym& index, const Sym& size) { return index + (isLess(index, 0) * size); }

MemoryFormat suggestedFormat(const Tensor& x) {
  if ((x.rank() != 4 && x.rank() != 5) || !looksChannelsLast(x.meta())) return MemoryFormat::Contiguous;
  return x.rank() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

Shape stridesLike(const Tensor& x, MemoryFormat format) {
  return format == MemoryFormat::Preserve ? pointwiseStrides(x.sizes(), {&x.meta(), 1})
                                          : contiguousStrides(x.sizes(), format);
}

Tensor fresh(const Tensor& x, MemoryFormat format) { return prim::copy(x, stridesLike(x, format)); }

Tensor withStrides(const Tensor& result, const Shape& strides) {
  return hasStrides(result.meta(), strides) && result.meta().offset == 0 ? result
                                                                         : prim::copy(result, strides);
}

Tensor inFormat(const Tensor& result, MemoryFormat format) {
  return withStrides(result, stridesLike(result, format));
}

Tensor fullLike(const Tensor& x, const Scalar& value) {
  return withStrides(prim::full(x.sizes(), value, x.dtype(), x.device()), stridesLike(x));
}

}  // namespace ingot::ops
