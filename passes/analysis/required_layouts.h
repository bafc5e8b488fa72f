// Which inputs must have their example's strides. Compiled code takes any strides, but the graph keeps what
// the example's decided: what `as_strided` reads, and whether a write shows through a `reshape`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace ingot {

struct RequiredLayout {
  std::string input;
  TensorMeta example;
  /// Whether the graph counts from the start of the input's storage.
  bool includesOffset = false;

  /// `given` has fixed sizes.
  bool admits(const TensorMeta& given) const;
};

std::vector<RequiredLayout> requiredLayouts(const Graph& graph);

/// The graph's input tree, with those layouts in it (docs/formats.md).
std::string inputTreeWithLayouts(const Graph& graph);

}  // namespace ingot
