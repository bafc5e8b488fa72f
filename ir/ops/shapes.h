// Checks on sizes, and the rearrangements and copies that many operators share.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/primitives/primitives.h"
#include "ir/support/error.h"

namespace ingot::ops {

/// Fails now, or when the compiled program is called, unless `condition` holds.
template <typename... Values>
void require(const Sym& condition, fmt::format_string<Values...> format, Values&&... values) {
  if (condition != 1) prim::check(condition, fmt::format(format, std::forward<Values>(values)...));
}
void requireRank(const Tensor& x, int64_t rank, std::string_view role = "the input");
void requireMinRank(const Tensor& x, int64_t rank, std::string_view role = "the input");
void requireSizes(const Tensor& x, const Shape& sizes, std::string_view role);

/// `first`, `first + 1`, ..., `end - 1`.
Dims dimRange(int64_t first, int64_t end);
/// In the given order. Refuses a repeated dimension.
Dims wrapDims(const Dims& dims, int64_t rank);
/// Ascending; none means all.
Dims reducedDims(const std::optional<Dims>& dims, int64_t rank);
bool contains(const Dims& dims, int64_t dim);
Shape sizesAt(const Tensor& x, const Dims& dims);
Shape leadingSizes(const Tensor& x, int64_t count);
Shape trailingSizes(const Tensor& x, int64_t count);
Shape joined(Shape first, const Shape& second);
Shape replaced(Shape sizes, int64_t dim, const Sym& size);
/// One value for each of `count` dimensions, from that many or from one.
Dims perDimension(const Dims& values, int64_t count, std::string_view role);

/// These give `x` itself where nothing changes.
Tensor reshaped(const Tensor& x, const Shape& sizes);
Tensor expanded(const Tensor& x, const Shape& sizes);
/// Removes dimensions of size 1.
Tensor dropDims(const Tensor& x, const Dims& dims);
/// Adds leading dimensions of size 1 until there are at least `rank`.
Tensor withRank(const Tensor& x, int64_t rank);
/// A vector laid along dimension `dim` of `rank`, ready to broadcast.
Tensor along(const Tensor& vector, int64_t dim, int64_t rank);
/// Each element's position in dimension `dim` of `x`, ready to broadcast.
Tensor coordinate(const Tensor& x, int64_t dim);
/// Like prim::pad, but negative amounts remove elements.
Tensor padOrCrop(const Tensor& x, Shape before, Shape after, const Scalar& value);

/// The map that takes every element of `sizes` to itself.
AffineMap identityMap(const Shape& sizes);
AffineMap diagonalMap(const Shape& sizes, int64_t offset, int64_t dimA, int64_t dimB);
AffineMap selectMap(const Shape& sizes, int64_t dim, const Sym& index);

struct SliceRange {
  Sym start;
  Sym length;
};
/// Python's rules for `[start:end:step]`.
SliceRange sliceRange(const Sym& size, const std::optional<Sym>& start, const std::optional<Sym>& end,
                      const Sym& step);
/// Counts a negative `index` from the end.
Sym wrapIndex(const Sym& index, const Sym& size);

/// The format that the strides of `x` suggest.
MemoryFormat suggestedFormat(const Tensor& x);
/// The strides of a new tensor like `x`.
Shape stridesLike(const Tensor& x, MemoryFormat format = MemoryFormat::Preserve);
/// A copy in a new storage.
Tensor fresh(const Tensor& x, MemoryFormat format = MemoryFormat::Preserve);
/// States the strides of a result that aliases no argument.
Tensor withStrides(const Tensor& result, const Shape& strides);
Tensor inFormat(const Tensor& result, MemoryFormat format = MemoryFormat::Contiguous);
Tensor fullLike(const Tensor& x, const Scalar& value);

}  // namespace ingot::ops
