// Choosing a subcommand and reading its flags.
#pragma once

#include <stdexcept>
#include <string_view>
#include <utility>

#include "tools/cli/subcommand.h"

namespace ingot::cli {

/// A wrong command line.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Ends the command with the status 1 and no message, as diff(1) does for files that differ.
class Differs : public std::exception {};

struct Tool {
  std::string name;
  std::string version;
  std::string summary;
  std::string notes;
  std::vector<std::string> examples;
  std::vector<std::pair<std::string, void (*)(Subcommand&)>> subcommands;
  /// Writes the help and the version.
  void (*print)(std::string_view) = nullptr;
};

/// Runs the subcommand that the arguments name, or prints the help or the version. Throws UsageError.
void runCommandLine(const Tool& tool, int argc, const char* const* argv);

}  // namespace ingot::cli
