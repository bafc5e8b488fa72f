// Running a graph through the dispatcher. The keys of the tensors decide what that means: computing,
// propagating shapes, or tracing a new graph.
#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

namespace ingot {

/// Turns an argument of the graph being replayed into the value that it has in this run.
using Resolver = std::function<Arg(const Arg&)>;

/// Gives the value that replaces a call node, or nothing to call its operator as written.
using NodeRewriter = std::function<std::optional<Arg>(const Node& node, const Resolver& resolve)>;

/// Traces `graph` anew, letting `rewriter` replace calls. New nodes take the source of the node they replace.
Graph rewrite(const Graph& graph, const NodeRewriter& rewriter);

}  // namespace ingot
