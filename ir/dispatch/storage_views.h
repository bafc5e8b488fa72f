// The two views that no affine map of their argument describes, because they see its storage: as elements of
// another dtype, or beyond the argument's own elements.
//
// Decomposing leaves them in the graph, like `prim.write`, and functionalizing removes them. So they are not
// among the primitives that back ends know.
#pragma once

#include "ir/dispatch/operator.h"

namespace ingot {

inline constexpr std::string_view kRetypeTarget = "prim.retype";
inline constexpr std::string_view kRestrideTarget = "prim.restride";

inline bool isStorageView(std::string_view target) {
  return target == kRetypeTarget || target == kRestrideTarget;
}

void addStorageViews(OperatorTable& table);

namespace prim {

/// prim::retype(Tensor(a) self, ScalarType dtype) -> Tensor(a)
/// Where the elements' sizes differ, the last dimension grows or shrinks.
Tensor retype(const Tensor& self, DType dtype);

/// prim::restride(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt shift) -> Tensor(a)
/// Starts `shift` elements after the first one of `self`.
Tensor restride(const Tensor& self, const Shape& sizes, const Shape& strides, const Sym& shift);

}  // namespace prim

/// The condition that every element of `view` is one of those of `whole`, which is dense.
Sym liesWithin(const TensorMeta& view, const TensorMeta& whole);
/// The elements of a dense tensor in the order of its storage, as a view with one dimension.
Tensor inStorageOrder(const Tensor& x);

/// The values that `retype` shows, whatever the strides of `x`. They are a copy unless the dtype stays.
Tensor reinterpreted(const Tensor& x, DType dtype);
/// The signed integer type of the same size, in which every pattern of bits survives.
DType bitsType(DType dtype);

}  // namespace ingot
