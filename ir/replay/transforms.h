// The calls that `vmap`, `scan`, `associative_scan` and `map` export. Only decomposing and interpreting look
// inside them; other passes keep them as opaque nodes.
#pragma once

#include "ir/replay/replay.h"

namespace ingot {

bool isTransform(const Node& node);
/// Null for the calls of `vmap`, whose function is spelled out between them.
const Graph* bodyOfTransform(const Graph& owner, const Node& node);

using SubgraphRunner = std::function<Args(const Graph& subgraph, const Args& inputs)>;
Arg callTransform(const Graph& owner, const Node& node, const Resolver& resolve, const SubgraphRunner& run);

}  // namespace ingot
