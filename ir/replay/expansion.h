// What one call does, as its operator's body shows when it is traced by itself.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph/graph.h"

namespace ingot {

struct Expansion {
  /// Has one placeholder for each of `inputs`.
  Graph primitives;
  /// The call's distinct input nodes, in order.
  std::vector<const Node*> inputs;
  /// Those whose storage a result shares, and those that the call writes to.
  std::vector<const Node*> aliased;
  std::vector<const Node*> written;
};

/// Needs only the annotations of the call's inputs, and takes a subclass for the plain tensor that it shows.
/// Nothing for other nodes, for an unknown operator, and for a call that its operator refuses.
std::optional<Expansion> expand(const Node& call);

}  // namespace ingot
