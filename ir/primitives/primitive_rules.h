// What each primitive accepts and yields, without its data.
#pragma once

#include "ir/primitives/primitives.h"

namespace ingot {

struct PrimitiveResult {
  TensorMeta meta;
  /// Whether the result shares its first argument's storage.
  bool isView = false;
};

/// Throws Error for arguments that the primitive does not accept. Not for Check, which has no result.
PrimitiveResult inferResult(Primitive primitive, const Args& args);

/// Permute, Expand, Slice or Affine: those that `affineMapOf` describes.
constexpr bool isAffineView(Primitive primitive) {
  return primitive >= Primitive::Permute && primitive <= Primitive::Affine;
}
constexpr bool isView(Primitive primitive) {
  return primitive == Primitive::Reshape || isAffineView(primitive);
}

AffineMap identityMap(const Shape& sizes);
bool isIdentity(const AffineMap& map, const Shape& sourceSizes);
/// The metadata of the view of `source` that `map` describes. Bounds are not checked.
TensorMeta viewMeta(const TensorMeta& source, const AffineMap& map);
/// The map of an Overwrite call.
AffineMap overwrittenRegion(const Args& args);

/// These throw Error for an unknown name.
ScalarOp toScalarOp(const Arg& name);
Combiner toCombiner(const Arg& name);

}  // namespace ingot
