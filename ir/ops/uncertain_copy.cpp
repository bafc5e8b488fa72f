#include "ir/ops/uncertain_copy.h"

#include <algorithm>

#include "ir/support/error.h"

namespace ingot::ops {
namespace {

Sym outerProduct(const Shape& sizes, size_t count) { return product(std::span(sizes).first(count)); }

/// Whether a dimension of `sizes` starts after `outer` rows.
Sym hasBoundary(const Shape& sizes, const Sym& outer) {
  Sym found = 0;
  for (size_t count = 1; count < sizes.size(); ++count)
    found = max(found, isEqual(outerProduct(sizes, count), outer));
  return found;
}

/// Neighbouring dimensions, with only sizes of 1 between them, can be merged if one steps over the other.
Sym isViewable(const TensorMeta& source, const Shape& sizes) {
  Sym viewable = 1;
  for (size_t outer = 0; outer < source.sizes.size(); ++outer) {
    Sym staysApart =
        max(isEqual(source.sizes[outer], 1), hasBoundary(sizes, outerProduct(source.sizes, outer + 1)));
    for (size_t inner = outer + 1; inner < source.sizes.size() && staysApart != 1; ++inner) {
      const Sym isOne = isEqual(source.sizes[inner], 1);
      const Sym merges = isEqual(source.strides[outer], source.strides[inner] * source.sizes[inner]);
      viewable = min(viewable, max(staysApart, max(isOne, merges)));
      staysApart = max(staysApart, 1 - isOne);
    }
  }
  return viewable;
}

Sym hasSameStrides(const TensorMeta& source, const Shape& strides) {
  Sym same = 1;
  for (size_t dim = 0; dim < strides.size(); ++dim)
    same = min(same, max(isEqual(source.sizes[dim], 1), isEqual(source.strides[dim], strides[dim])));
  return same;
}

bool varies(const Tensor& source) {
  const auto isFixed = [](const Shape& list) { return std::ranges::all_of(list, &Sym::isConstant); };
  return !source.isNumber() && !(isFixed(source.sizes()) && isFixed(source.strides()));
}

bool isUncertain(const Tensor& source, const Tensor& result) {
  return varies(source) && result.storage() != source.storage();
}

bool isUncertainView(const Tensor& source, const Tensor& result) {
  return varies(source) && result.storage() == source.storage() && !source.meta().isContiguous();
}

void requireViewOnWrite(const Tensor& source, const Sym& isView) {
  if (isView == 1) return;
  source.storage()->guardsOnWrite.push_back(
      {max(isView, isEqual(source.numel(), 0)),
       fmt::format("at these sizes, a reshape of sizes {} is a copy rather than a view, which a later write "
                   "would show; use clone() or view()",
                   toString(source.sizes()))});
}

void ruleOutOnWrite(const Tensor& source, const Tensor& result, const Sym& isView) {
  if (isView == 0) return;
  // Without elements there is nothing to write.
  const Guard guard{
      max(1 - isView, isEqual(source.numel(), 0)),
      fmt::format(
          "at these sizes, a reshape or contiguous() of sizes {} is a view rather than a copy, which a "
          "later write would show; use clone(), or export these sizes by themselves",
          toString(source.sizes()))};
  source.storage()->guardsOnWrite.push_back(guard);
  result.storage()->guardsOnWrite.push_back(guard);
}

}  // namespace

Tensor guardingReshape(const Tensor& source, Tensor result) {
  if (isUncertain(source, result)) ruleOutOnWrite(source, result, isViewable(source.meta(), result.sizes()));
  if (isUncertainView(source, result)) requireViewOnWrite(source, isViewable(source.meta(), result.sizes()));
  return result;
}

Tensor guardingContiguous(const Tensor& source, Tensor result) {
  if (isUncertain(source, result))
    ruleOutOnWrite(source, result, hasSameStrides(source.meta(), result.strides()));
  return result;
}

}  // namespace ingot::ops
