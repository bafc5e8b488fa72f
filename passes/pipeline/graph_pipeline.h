// The graph passes, in the order in which compiling runs them.
#pragma once

#include <span>
#include <string_view>

#include "ir/graph/graph.h"

namespace ingot {

struct GraphPass {
  std::string_view name;
  std::string_view summary;
  Graph (*run)(const Graph&);
};

/// Sees the graph after each pass.
using PassObserver = std::function<void(std::string_view pass, const Graph& graph)>;

/// Every pass that `ingot opt --passes` can name.
std::span<const GraphPass> graphPasses();

/// Throws one Error that lists every unsupported operator and dtype and every missing weight, if there are
/// any. Otherwise gives a functional graph whose calls are control flow, or primitives other than Write and
/// Check:
/// - Placeholders are the original inputs, and every output is a tensor node.
/// - No size is a node: symbolic sizes stand in arguments as Syms.
/// - Every attribute has data or is external, and may be a strided view. Those that `outputs` lists as
///   written are state.
/// With `unrollsSequences`, a recurrent layer of fixed length never becomes a loop.
Graph toFunctionalPrimitives(const Graph& graph, const PassObserver& observer = nullptr,
                             bool unrollsSequences = false);

/// Takes such a graph without control flow. Afterwards nothing is computed from constant attributes alone,
/// unless storing the result would be wasteful.
Graph optimizePrimitives(const Graph& graph, const PassObserver& observer = nullptr);

/// Both of the above, as far as the graph allows.
Graph reduceToPrimitives(const Graph& graph, const PassObserver& observer = nullptr);

}  // namespace ingot
