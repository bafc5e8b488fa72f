// Views as index arithmetic.
#include <algorithm>

#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

AffineMap zeroMap(Shape sizes, size_t sourceRank) {
  Shape steps(sizes.size() * sourceRank);
  return {.sizes = std::move(sizes), .offsets = Shape(sourceRank), .steps = std::move(steps)};
}

AffineMap permuteMap(const Shape& source, const Dims& dims) {
  const size_t rank = source.size();
  bool valid = dims.size() == rank;
  for (size_t dim = 0; dim < rank; ++dim) valid = valid && std::ranges::count(dims, dim) == 1;
  if (!valid) {
    fail("{} is not a permutation of {} dimensions", toString(Shape(dims.begin(), dims.end())), rank);
  }
  AffineMap map = zeroMap(source, rank);
  for (size_t dim = 0; dim < rank; ++dim) {
    map.sizes[dim] = source[dims[dim]];
    map.steps[dim * rank + dims[dim]] = 1;
  }
  return map;
}

AffineMap expandMap(const Shape& source, const Shape& sizes) {
  const size_t rank = source.size();
  if (sizes.size() < rank) fail("the sizes {} cannot be expanded to {}", toString(source), toString(sizes));
  AffineMap map = zeroMap(sizes, rank);
  const size_t added = sizes.size() - rank;
  for (size_t dim = 0; dim < rank; ++dim) {
    if (source[dim] != 1 || sizes[added + dim] == 1) map.steps[(added + dim) * rank + dim] = 1;
  }
  return map;
}

AffineMap sliceMap(const Shape& source, const Args& args) {
  const int64_t dim = args[1].toInt();
  if (dim < 0 || dim >= std::ssize(source)) fail("the sizes {} have no dimension {}", toString(source), dim);
  AffineMap map = identityMap(source);
  map.offsets[dim] = args[2].toSym();
  map.sizes[dim] = args[3].toSym();
  map.steps[dim * source.size() + dim] = args[4].toSym();
  return map;
}

AffineMap checkedMap(AffineMap map, size_t sourceRank) {
  if (map.offsets.size() != sourceRank || map.steps.size() != map.sizes.size() * sourceRank) {
    fail("a view of rank {} into a tensor of rank {} needs {} offsets and {} steps, but has {} and {}",
         map.sizes.size(), sourceRank, sourceRank, map.sizes.size() * sourceRank, map.offsets.size(),
         map.steps.size());
  }
  return map;
}

}  // namespace

AffineMap identityMap(const Shape& sizes) {
  AffineMap map = zeroMap(sizes, sizes.size());
  for (size_t dim = 0; dim < sizes.size(); ++dim) map.steps[dim * sizes.size() + dim] = 1;
  return map;
}

bool isIdentity(const AffineMap& map, const Shape& sourceSizes) {
  const AffineMap identity = identityMap(sourceSizes);
  if (map.sizes != sourceSizes || map.offsets != identity.offsets) return false;
  for (size_t i = 0; i < map.steps.size(); ++i) {
    if (map.sizes[i / sourceSizes.size()] != 1 && map.steps[i] != identity.steps[i]) return false;
  }
  return true;
}

AffineMap affineMapOf(Primitive view, const Shape& sourceSizes, const Args& args) {
  switch (view) {
    case Primitive::Permute: return permuteMap(sourceSizes, args[1].toDims());
    case Primitive::Expand: return expandMap(sourceSizes, args[1].toShape());
    case Primitive::Slice: return sliceMap(sourceSizes, args);
    case Primitive::Affine:
      return checkedMap(
          {.sizes = args[1].toShape(), .offsets = args[2].toShape(), .steps = args[3].toShape()},
          sourceSizes.size());
    default: bug("{} is not an affine view", targetOf(view));
  }
}

AffineMap overwrittenRegion(const Args& args) {
  return checkedMap(
      {.sizes = args[1].toTensor().sizes(), .offsets = args[2].toShape(), .steps = args[3].toShape()},
      args[0].toTensor().sizes().size());
}

TensorMeta viewMeta(const TensorMeta& source, const AffineMap& map) {
  TensorMeta view = source;
  view.sizes = map.sizes;
  view.strides.assign(map.sizes.size(), 0);
  const size_t rank = source.sizes.size();
  for (size_t dim = 0; dim < rank; ++dim) {
    view.offset += map.offsets[dim] * source.strides[dim];
    for (size_t r = 0; r < map.sizes.size(); ++r)
      view.strides[r] += map.steps[r * rank + dim] * source.strides[dim];
  }
  return view;
}

}  // namespace ingot
