#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "compiler/debug/comparison.h"
#include "tools/cli/execution.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

struct Summary {
  /// Over the elements that are not NaN; NaN if there are none.
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double mean = min;
  size_t nanCount = 0;
  std::vector<double> first;
  bool hasMore = false;
};

Summary summarize(const Tensor& tensor) {
  constexpr size_t kShown = 6;
  const std::vector<double> values = debug::valuesOf(tensor);
  Summary summary{.hasMore = values.size() > kShown};
  double sum = 0;
  for (const double value : values) {
    if (summary.first.size() < kShown) summary.first.push_back(value);
    summary.min = std::fmin(summary.min, value);
    summary.max = std::fmax(summary.max, value);
    summary.nanCount += std::isnan(value) ? 1 : 0;
    sum += std::isnan(value) ? 0 : value;
  }
  if (values.size() > summary.nanCount)
    summary.mean = sum / static_cast<double>(values.size() - summary.nanCount);
  return summary;
}

std::vector<std::string> summaryRow(const NamedTensor& result) {
  const Summary summary = summarize(result.tensor);
  const auto format = [&](double value) {
    return fmt::format("{:.{}g}", value, isFloat(result.tensor.dtype()) ? 6 : 16);
  };
  std::vector<std::string> first;
  for (const double value : summary.first) first.push_back(format(value));
  if (summary.hasMore) first.emplace_back("...");
  std::string text = fmt::format("[{}]", fmt::join(first, ", "));
  if (summary.hasMore)
    text +=
        fmt::format("  min {}  max {}  mean {:.6g}", format(summary.min), format(summary.max), summary.mean);
  if (summary.nanCount > 0) text += fmt::format("  {} NaN", summary.nanCount);
  return {result.name, formatType(result.tensor.dtype(), result.tensor.sizes()), text};
}

std::string summaryJson(const NamedTensor& result) {
  const Summary summary = summarize(result.tensor);
  std::vector<std::string> first;
  for (const double value : summary.first) first.push_back(jsonFloat(value));
  return jsonObject({{"name", jsonString(result.name)},
                     {"dtype", jsonString(shortName(result.tensor.dtype()))},
                     {"sizes", toString(result.tensor.sizes())},
                     {"min", jsonFloat(summary.min)},
                     {"max", jsonFloat(summary.max)},
                     {"mean", jsonFloat(summary.mean)},
                     {"nan_count", std::to_string(summary.nanCount)},
                     {"first", jsonArray(first)}});
}

NamedTensors compute(const Options& options) {
  const auto getInputs = [&](const Signature& signature) {
    return options.randomInputs ? seededInputs(options.seed, signature)
                                : readInputs(options.inputs, signature);
  };
  if (!options.interpret) return Call::prepare(options, getInputs).run();
  const Model model = openModel(InputFile::open(options.file), options);
  std::random_device system;
  return interpretModel(model, getInputs(Signature::of(model.graph)),
                        options.isSeeded ? options.seed : std::uniform_int_distribution<uint64_t>()(system));
}

void runCommand(const Options& options) {
  checkStandardInput(options);
  if (options.json && options.output == "-")
    throw UsageError("--json and --outputs - cannot share standard output");
  const NamedTensors results = compute(options);
  if (!options.output.empty()) writeTensors(options.output, results);
  if (options.json) {
    std::vector<std::string> items;
    for (const NamedTensor& result : results) items.push_back(summaryJson(result));
    printResult(JsonMembers{{"outputs", jsonArrayBlock(items)}});
  } else if (options.output.empty()) {
    Table rows;
    for (const NamedTensor& result : results) rows.push_back(summaryRow(result));
    printResult(formatTable(rows));
  }
}

}  // namespace

void declareRun(Subcommand& command) {
  command.describe("Run an artifact, or compile and run a model",
                   {"ingot run model.ingot --inputs inputs.safetensors --outputs outputs.npz"});
  auto& options = command.keep<Options>();
  addModelOrArtifact(command, options);
  addInputs(command, options);
  command.addText("--outputs", "FILE", options.output,
                  "Where to write the results (default: print a summary)");
  addEntryAndWeights(command, options);
  addPrecision(command, options);
  command.addUnsigned(
      "--seed", options.seed,
      "Seeds the model's random numbers (default: new ones), and --random-inputs (default: 0)");
  command.addSwitch("--random-inputs", options.randomInputs, "Make up seeded inputs");
  command.exclude("--random-inputs", "--inputs");
  addThreads(command, options);
  command.addSwitch("--interpret", options.interpret, "Run a model in the slow reference interpreter");
  addNoCache(command, options);
  addRandomWeights(command, options);
  addJson(command, options);
  command.onRun([&] {
    options.isSeeded = command.wasGiven("--seed");
    runCommand(options);
  });
}

}  // namespace ingot::cli
