// Graph text: the form of PyTorch's `print_readable`, with `# ingot:` comments (docs/formats.md).
#pragma once

#include <string>
#include <string_view>

#include "ir/graph/graph.h"

namespace ingot {

/// Needs no weights and no known operator. `weightsFile` is only named, not written.
/// `verbose` shows the detail of each subclass.
std::string printText(const Graph& graph, std::string_view weightsFile = {}, bool verbose = false);

}  // namespace ingot
