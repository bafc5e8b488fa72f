// The views that lead from a base tensor to one of its aliases, and the way back.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ir/primitives/primitives.h"

namespace ingot {

struct ViewStep {
  /// Nothing for a view as another dtype.
  std::optional<Primitive> primitive;
  /// The call's arguments, with None for the source.
  Args args;
  /// The result's, as eager execution would have it.
  TensorMeta meta;
};

using ViewChain = std::vector<std::shared_ptr<const ViewStep>>;

/// Adds a step. A long chain's affine steps are merged, because each write rebuilds its views from the base.
void extendChain(ViewChain& chain, ViewStep step);

Tensor applyViews(Tensor base, std::span<const ViewChain::value_type> chain);

/// What `base` holds after `value` is written to the end of the chain. `layout` is the base's metadata in
/// eager execution, and must not overlap itself.
Tensor writeThroughViews(const Tensor& base, const TensorMeta& layout, const ViewChain& chain, Tensor value);

}  // namespace ingot
