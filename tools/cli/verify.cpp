#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/artifact/writer.h"
#include "compiler/files/strided_copy.h"
#include "ir/error_context.h"
#include "ir/verifier.h"
#include "tools/cli/execution.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Comparison {
  std::string name;
  /// The largest difference, as a share of the largest finite value that the interpreter gave.
  double error = 0;
  double tolerance = 0;

  bool passes() const { return error <= tolerance; }
};

double toleranceFor(DType dtype) {
  if (!isFloat(dtype)) return 0;
  return isHalf(dtype) ? 2e-2 : 2e-4;
}

double relativeError(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.sizes() != expected.sizes()) return kInfinity;
  const std::vector<double> got = elementsOf(actual);
  const std::vector<double> wanted = elementsOf(expected);
  double largest = 0;
  double difference = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i])) largest = std::max(largest, std::abs(wanted[i]));
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (!std::isfinite(got[i] - wanted[i])) return kInfinity;
    difference = std::max(difference, std::abs(got[i] - wanted[i]));
  }
  if (difference > 0) return largest > 0 ? difference / largest : kInfinity;
  // Doubles cannot tell large integers apart.
  return isInteger(actual.dtype()) &&
                 !std::ranges::equal(toRowMajor(actual).bytes(), toRowMajor(expected).bytes())
             ? kInfinity
             : 0;
}

NamedTensors copyOf(const NamedTensors& tensors) {
  NamedTensors copies;
  for (const auto& [name, tensor] : tensors) {
    copies.push_back({name, Tensor::allocate(tensor.dtype(), tensor.sizes())});
    copyElements(tensor, copies.back().tensor);
  }
  return copies;
}

std::vector<Comparison> compareWithInterpreter(const Model& model, const Options& options) {
  const Signature signature = Signature::of(model.graph);
  const NamedTensors inputs =
      options.inputs.empty() ? seededInputs(options.seed, signature) : readInputs(options.inputs, signature);
  // Compiled first and on copies, because the interpreter changes the model's buffers and the inputs in
  // place.
  const NamedTensors actual = Call(compileModel(model, options).load(), copyOf(inputs), options).run();
  std::vector<Comparison> comparisons;
  for (const auto& [name, expected] : interpretModel(model, inputs, options.seed)) {
    const auto found = std::ranges::find(actual, name, &NamedTensor::name);
    comparisons.push_back({name, found == actual.end() ? kInfinity : relativeError(found->tensor, expected),
                           toleranceFor(expected.dtype())});
  }
  return comparisons;
}

void printText(const AnnotationReport& graph, const std::vector<Comparison>& comparisons) {
  Table rows = {{"graph", "ok",
                 fmt::format("{} calls agree with their annotations; {} could not be checked",
                             graph.checkedCalls, graph.skippedCalls)}};
  for (const std::string& difference : graph.strideDifferences)
    rows.push_back({"strides", "note", difference});
  for (const Comparison& item : comparisons) {
    rows.push_back(
        {item.name, item.passes() ? "ok" : "DIFFERS",
         fmt::format("error {:.2g} of the largest value (limit {:.2g})", item.error, item.tolerance)});
  }
  printResult(formatTable(rows));
}

void printJson(const AnnotationReport& graph, const std::vector<Comparison>& comparisons) {
  std::vector<std::string> strides;
  for (const std::string& difference : graph.strideDifferences) strides.push_back(jsonString(difference));
  std::vector<std::string> outputs;
  for (const Comparison& item : comparisons) {
    outputs.push_back(jsonObject({{"name", jsonString(item.name)},
                                  {"ok", jsonBool(item.passes())},
                                  {"error", jsonFloat(item.error)},
                                  {"tolerance", jsonFloat(item.tolerance)}}));
  }
  printResult(JsonMembers{{"ok", jsonBool(std::ranges::all_of(comparisons, &Comparison::passes))},
                          {"checked_calls", std::to_string(graph.checkedCalls)},
                          {"skipped_calls", std::to_string(graph.skippedCalls)},
                          {"stride_differences", jsonArrayBlock(strides)},
                          {"outputs", jsonArrayBlock(outputs)}});
}

void verifyCommand(const Options& options) {
  checkStandardInput(options);
  const Model model = openModel(InputFile::open(options.file), options);
  const AnnotationReport graph = withContext(model.name, [&] { return verifyAnnotations(model.graph); });
  const std::vector<Comparison> comparisons =
      options.graphOnly ? std::vector<Comparison>() : compareWithInterpreter(model, options);
  (options.json ? printJson : printText)(graph, comparisons);
  const auto failed = std::ranges::find_if_not(comparisons, &Comparison::passes);
  if (failed != comparisons.end())
    bug("{}: the compiled code and the interpreter disagree on {}", model.name, failed->name);
}

}  // namespace

void declareVerify(Subcommand& command) {
  command.describe("Check a model's graph, then compare compiled code with the reference interpreter",
                   {"ingot verify model.pt2 --inputs inputs.safetensors"});
  auto& options = command.keep<Options>();
  addModel(command, options);
  addInputsOrSeed(command, options);
  command.addSwitch("--graph-only", options.graphOnly,
                    "Check the graph and its annotations, and run nothing");
  addNoCache(command, options);
  addRandomWeights(command, options);
  addJson(command, options);
  command.onRun([&options] { verifyCommand(options); });
}

}  // namespace ingot::cli
