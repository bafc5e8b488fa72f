// Whether to write in colour.
#pragma once

#include <string>

#include "tools/cli/subcommand.h"

namespace ingot::cli {

void addColor(Subcommand& command, std::string& when);
/// `when` is the flag's value. By default, only for a terminal and unless NO_COLOR is set.
bool wantsColor(const std::string& when, int descriptor);

}  // namespace ingot::cli
