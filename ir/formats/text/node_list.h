// What `print(graph)` shows of an FX graph: `%add : [num_users=1] = call_function[target=...](args = ...)`.
#pragma once

#include <string>
#include <string_view>

namespace ingot {

inline constexpr std::string_view kNodeListHeading = "graph():";

/// The same graph as graph text, with each statement on the line where its node was. Throws Error.
std::string translateNodeList(std::string_view text);

}  // namespace ingot
