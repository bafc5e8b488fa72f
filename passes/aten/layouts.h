// Giving some values other strides, and letting what is computed from them follow.
#pragma once

#include "passes/aten/calls.h"

namespace ingot::aten {

class Layouts {
 public:
  Layouts(const Graph& graph, const Effects& effects);

  /// Whether something could tell if the value had other strides or shared other memory: the caller, a write,
  /// or a call that reads strides.
  bool isPinned(const Node& node) const { return pinned_.contains(roots_.at(&node)); }

  /// Traces the graph again. The nodes in `moved`, and those that `change` replaces, may have any strides.
  /// Nothing if the copies that then become necessary move more than `allowedBytes`.
  std::optional<Graph> change(NodeSet moved, const CallRewriter& change, int64_t allowedBytes) const;

 private:
  const Graph& graph_;
  const Effects& effects_;
  Roots roots_;
  NodeSet pinned_;
};

}  // namespace ingot::aten
