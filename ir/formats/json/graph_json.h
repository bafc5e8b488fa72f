// The JSON form of a graph (docs/formats.md).
#pragma once

#include <string>
#include <string_view>

#include "ir/graph/stored_graph.h"

namespace ingot {

/// The value of the "format" member.
inline constexpr std::string_view kGraphJsonFormat = "ingot.graph";

/// `weightsFile` is only named, not written.
std::string printJson(const Graph& graph, std::string_view weightsFile = {});

/// Throws Error. The graph is not verified.
StoredGraph parseJson(std::string_view text);

}  // namespace ingot
