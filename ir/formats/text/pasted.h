// Finding a graph in what people paste: logs, terminals and bug reports.
#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// Removes a byte-order mark, colour codes, no-break spaces and other line ends. In a log or in Markdown,
/// also blanks all but one graph, which keeps its lines and columns. `choice` counts from 1. Without one,
/// several graphs are an Error that lists them.
std::string isolateGraph(std::string_view text, size_t choice = 0);

}  // namespace ingot
