// The subcommands of `ingot`, each in the file of its name.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace ingot::cli {

/// A wrong command line.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The values of all flags. Each subcommand reads those that it declares.
struct Options {
  /// The model or artifact.
  std::string file;
  std::string output;
  std::string format;
  bool json = false;
  bool verbose = false;
  bool randomWeights = false;

  std::string target = "cpu";
  std::vector<std::string> cpus;
  std::vector<std::string> architectures;
  std::string emit;
  bool noCache = false;

  std::string inputs;
  uint64_t seed = 0;
  int threads = 0;
  bool interpret = false;
  bool graphOnly = false;
  /// Zero means as many as fit in about a second.
  int runs = 0;
  bool profile = false;

  std::vector<std::string> passes;
  bool listPasses = false;
  bool check = false;
};

void compileCommand(const Options& options);
void runCommand(const Options& options);
void printCommand(const Options& options);
void optCommand(const Options& options);
void verifyCommand(const Options& options);
void benchCommand(const Options& options);
void inspectCommand(const Options& options);
void opsCommand(const Options& options);

/// Runs the subcommand that the arguments name, or prints the help or the version. Throws UsageError.
void runCommandLine(int argc, const char* const* argv);

}  // namespace ingot::cli
