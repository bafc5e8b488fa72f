// Colouring text for a terminal. Taking the escape codes out gives the text back.
#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// Graph text or loop IR.
std::string colorGraph(std::string_view text);
/// Lines that start with `-` or `+`.
std::string colorDiff(std::string_view text);

}  // namespace ingot
