// PyTorch's rules for result sizes and strides, on symbolic sizes.
//
// A requirement that depends on size symbols becomes a guard, through `prim::check`. A choice of strides
// never does: like PyTorch, it takes symbolic sizes to be neither 0 nor 1.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "ir/tensor/tensor_meta.h"

namespace ingot {

/// Requires `a == b`. The error reads "`what` must be equal, but are 3 and 4".
void checkEqual(const Sym& a, const Sym& b, std::string_view what);
void checkSameSizes(const Shape& a, const Shape& b, std::string_view what);

/// Only a size that is the constant 1 broadcasts.
Shape broadcastShapes(const Shape& a, const Shape& b);
/// Requires that `from` broadcasts to exactly `to`.
void checkBroadcastsTo(const Shape& from, const Shape& to);

/// Whether PyTorch lets a result of type `from` be stored in a tensor of type `to`.
bool canCast(DType from, DType to);

/// The dense strides of a pointwise result, whose dimensions are ordered as in the operands, the first of
/// which has priority. With one operand, these are the strides of `empty_like` and `clone`.
Shape pointwiseStrides(const Shape& sizes, std::span<const TensorMeta> operands);
/// The strides with which `source` can be seen as `sizes`, in row-major order and without a copy, if any.
std::optional<Shape> viewStrides(const TensorMeta& source, const Shape& sizes);

/// Dimensions by falling stride, outermost first.
Dims strideOrder(const TensorMeta& meta);
/// Whether the elements fill one range of the storage, each place once. Permuting such a tensor by
/// `strideOrder` and flattening it gives that range as a view, which is how `as_strided` reaches storage
/// under every key.
bool isDense(const TensorMeta& meta);
/// False only if no two elements share a place.
bool mayOverlapItself(const TensorMeta& meta);
/// Whether `strides` place the elements as `meta`'s do. The stride of a dimension of size 1 does not matter.
bool hasStrides(const TensorMeta& meta, const Shape& strides);

}  // namespace ingot
