// Pairing the nodes of two graphs by their places in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ingot {

/// A node, as far as pairing looks at it. Inputs come before their users.
struct Vertex {
  /// Equal for nodes that do the same kind of thing, such as calls of one operator.
  uint64_t kind = 0;
  /// Equal for nodes that are alike in everything but their inputs.
  uint64_t label = 0;
  /// Calls pair only with calls, and so on.
  int group = 0;
  std::vector<size_t> inputs;
};

inline constexpr size_t kUnpaired = SIZE_MAX;

/// For each vertex of `a`, its partner in `b`. The last vertices, which are the outputs, are partners. Takes
/// about linear time.
std::vector<size_t> pairVertices(const std::vector<Vertex>& a, const std::vector<Vertex>& b);

}  // namespace ingot
