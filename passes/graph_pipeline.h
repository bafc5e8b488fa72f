// The graph passes, in the order in which compiling runs them.
#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

namespace ingot {

struct GraphPass {
  std::string_view name;
  std::string_view summary;
  Graph (*run)(const Graph&);
};

/// Every pass that `ingot opt --passes` can name.
std::span<const GraphPass> graphPasses();

/// Throws one Error that lists every unsupported operator and dtype and every missing weight, if there are
/// any. Otherwise gives a flat, functional graph whose calls are all primitives other than Write and Check:
/// - Placeholders are the original tensor inputs, and every output is a tensor node.
/// - No size is a node: symbolic sizes stand in arguments as Syms.
/// - Every attribute has data, but may be a strided view. Those that `outputs` lists as written are state.
/// - Nothing is computed from constant attributes alone, unless storing the result would be wasteful.
Graph reduceToPrimitives(const Graph& graph);

}  // namespace ingot
