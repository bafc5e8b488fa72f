// Cutting out the part of a graph that someone wants to look at.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

struct Selection {
  /// A module's path, in which `*` stands for anything. The modules inside it are chosen too.
  std::string module;
  /// A node's name, and how many edges away from it calls may be.
  std::string around;
  int radius = 2;
};

/// The calls that meet all conditions, as a graph that runs by itself. Throws Error, with a suggestion, for
/// an unknown name.
Graph selectCalls(const Graph& graph, const Selection& selection);

}  // namespace ingot
