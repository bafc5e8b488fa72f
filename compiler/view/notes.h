// What can be said about a call beyond its annotation. Each is empty if there is nothing to say.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// "writes x", "aliases x".
std::string describeAliasing(const Node& node);
/// "1.81 GFLOP, 46.8 MB".
std::string describeCost(const Node& node);

}  // namespace ingot
