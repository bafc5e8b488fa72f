// How long each value's memory is needed. A time is a node's position in its graph.
#pragma once

#include <limits>
#include <unordered_map>

#include "ir/graph/graph.h"

namespace ingot::aten {

class Lifetimes {
 public:
  static constexpr size_t kAfterTheCall = std::numeric_limits<size_t>::max();

  struct Life {
    size_t born = 0;
    size_t lastUse = 0;
    /// Of anything that may share its memory.
    size_t lastUseOfViews = 0;
  };

  explicit Lifetimes(const Graph& graph);

  const Life& of(const Node& node) const { return lives_.at(&node); }
  /// Whether an input other than `written`, which it may overlap, is used or stored to at `time` or later.
  bool needsOtherInput(const Node& written, size_t time) const;

 private:
  std::unordered_map<const Node*, Life> lives_;
  /// Each tensor input, with the last time at which its memory is used.
  std::vector<std::pair<const Node*, size_t>> inputEnds_;
};

}  // namespace ingot::aten
