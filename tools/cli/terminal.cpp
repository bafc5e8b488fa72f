#include "tools/cli/terminal.h"

#include <unistd.h>

#include <cstdlib>

namespace ingot::cli {

void addColor(Subcommand& command, std::string& when) {
  command.addChoice("--color", {"auto", "always", "never"}, when,
                    "When to use colour (default: on a terminal)");
}

bool wantsColor(const std::string& when, int descriptor) {
  if (when == "always" || when == "never") return when == "always";
  const auto variable = [](const char* name) {
    return std::string(std::getenv(name) != nullptr ? std::getenv(name) : "");
  };
  return ::isatty(descriptor) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

}  // namespace ingot::cli
