// What differs between two graphs, apart from names and the order of independent nodes.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

struct Change {
  struct Detail {
    /// "operator", "arguments", "inputs", "dtype", "shape", "strides", "device", "subclass", "weights",
    /// "order", "ranges" or "guards".
    std::string aspect;
    std::string before;
    std::string after;
  };

  /// Null for a node that was added or removed, and both for a change to the graph as a whole.
  const Node* before = nullptr;
  const Node* after = nullptr;
  std::vector<Detail> details;
  /// The path of the subgraph, or empty.
  std::string subgraph;

  /// "changed", "added" or "removed".
  std::string_view kind() const {
    return !details.empty() ? "changed" : before == nullptr ? "added" : "removed";
  }
};

/// In the graphs' order. Weights are compared where both graphs have their data.
std::vector<Change> findChanges(const Graph& before, const Graph& after);

std::string printChange(const Change& change);
std::string jsonOf(const Change& change);

}  // namespace ingot
