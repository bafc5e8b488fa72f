// The values of a graph that do not depend on its inputs.
#pragma once

#include <optional>
#include <unordered_map>

#include "passes/analysis/effects.h"

namespace ingot {

/// Computes constant values when they are first asked for. The graph's calls must be valid.
class Constants {
 public:
  /// Beyond `elementLimit`, a value may store at most twice as many elements as those it is computed from,
  /// and as the graph's weights.
  Constants(const Graph& graph, const Effects& effects, int64_t elementLimit);

  /// Undefined unless the node is constant and within the limit. Where the graph ignores layout, the strides
  /// are not the annotated ones: a dimension along which nothing varies stays broadcast.
  Tensor valueOf(const Node& node);

 private:
  Tensor compute(const Node& node) const;
  /// The arguments of `step` are values.
  Tensor computePrimitive(Primitive primitive, Node step, const Shape& sizes) const;
  bool isAffordable(const Args& args, const Sym& resultElements, const Sym& working = 0) const;

  const Effects* effects_;
  int64_t elementLimit_;
  int64_t weightElements_ = 0;
  /// Every constant node, with nothing if it has not been computed yet.
  std::unordered_map<const Node*, std::optional<Tensor>> values_;
};

/// A view in which each broadcast dimension has size 1.
Tensor withoutBroadcasting(const Tensor& tensor);

/// The elements of memory that a tensor needs: fewer than it has, if it is broadcast or overlaps itself.
int64_t storedElements(const Tensor& tensor);

/// The value of every element of a dense tensor, if there is at least one and all have the same bits.
std::optional<Scalar> commonElement(const Tensor& tensor);

/// The value of every element of an argument that is a number, or a fill or a view of one. It is rounded as a
/// map over `dtype` would see it.
std::optional<Scalar> fillValue(const Arg& arg, DType dtype, const Effects& effects);

}  // namespace ingot
