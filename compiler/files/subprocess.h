// Running another program.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// Gives what the program wrote to its standard output, or nothing if PATH has no such program. Throws Error
/// if it fails. No shell reads the arguments.
std::optional<std::string> runProgram(std::vector<std::string> arguments, std::string_view input);

}  // namespace ingot
