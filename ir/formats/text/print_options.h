// Graph text for reading rather than for saving.
#pragma once

#include <functional>

#include "ir/graph/graph.h"

namespace ingot {

struct PrintOptions {
  std::string_view weightsFile;
  /// The detail of each subclass.
  bool verbose = false;
  bool strides = true;
  bool devices = true;
  /// Source lines and modules.
  bool sources = true;
  /// Gives a comment for the end of a statement's line, or nothing.
  std::function<std::string(const Node&)> note;
};

/// The text parses, but what it leaves out is lost.
std::string printTextWith(const Graph& graph, const PrintOptions& options);

}  // namespace ingot
