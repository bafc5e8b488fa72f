// The subcommands of `ingot`, each in the file of its name.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/command_line.h"

namespace ingot::cli {

/// The values of flags. Each subcommand reads those that it declares, and may keep others to itself.
struct Options {
  /// The model or artifact.
  std::string file;
  /// Which of the graphs in a log, from 1.
  int graph = 0;
  std::vector<std::string> rules;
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
  bool externalWeights = false;
  bool allowsTf32 = false;
  std::string quantize;
  std::string precision;
  bool tune = false;
  std::vector<std::string> calibrate;
  /// NAME=MODEL for compile.
  std::vector<std::string> entries;
  std::string entry;
  std::string weights;
  /// KEY=VALUE.
  std::vector<std::string> metadata;
  /// NAME=SIZE.
  std::vector<std::string> sizes;

  std::string inputs;
  bool randomInputs = false;
  uint64_t seed = 0;
  /// Otherwise the model draws its own random numbers, and `seed` is for the inputs alone.
  bool isSeeded = true;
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

void declareCompile(Subcommand& command);
void declareRun(Subcommand& command);
void declarePrint(Subcommand& command);
void declareOpt(Subcommand& command);
void declareDiff(Subcommand& command);
void declareVerify(Subcommand& command);
void declareBench(Subcommand& command);
void declareInspect(Subcommand& command);
void declareOps(Subcommand& command);

}  // namespace ingot::cli
