// A call's arguments by the names in its operator's schema.
#pragma once

#include <string_view>

#include "ir/graph/graph.h"

namespace ingot {

/// The argument for a parameter, whether the call gives it by position or by keyword or leaves the default.
/// Null if the operator is unknown or has no such parameter.
const Arg* findArgument(const Node& call, std::string_view name);
/// The same for a parameter that the operator is known to have.
const Arg& argument(const Node& call, std::string_view name);
/// The same for an argument that is a node.
inline Node& input(const Node& call, std::string_view name) { return *argument(call, name).toNode(); }

/// Gives the argument where the call gave it before. A new one goes by position if it can.
void setArgument(Node& call, std::string_view name, Arg value);

}  // namespace ingot
