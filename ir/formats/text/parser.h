// Reads graph text, whether Ingot wrote it or PyTorch: `print_readable`, `print(graph)` or a repro script.
// Nothing in it is executed.
#pragma once

#include <string_view>

#include "ir/graph/stored_graph.h"

namespace ingot {

/// Throws an Error that gives `name`, the line, the column and a caret. The graph is not verified.
StoredGraph parseText(std::string_view text, std::string_view name = "<text>");

}  // namespace ingot
