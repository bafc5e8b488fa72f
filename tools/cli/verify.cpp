#include <algorithm>
#include <cmath>

#include "compiler/debug/comparison.h"
#include "compiler/debug/decisions.h"
#include "compiler/debug/divergence.h"
#include "compiler/debug/module_errors.h"
#include "compiler/model/model_file.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/formats/text/printer.h"
#include "ir/replay/verifier.h"
#include "ir/support/error_context.h"
#include "ir/support/suggestion.h"
#include "passes/analysis/origins.h"
#include "tools/cli/command_line.h"
#include "tools/cli/execution.h"
#include "tools/cli/shared_flags.h"
#include "tools/cli/verify_report.h"

namespace ingot::cli {
namespace {

struct VerifyOptions : Options {
  std::string expected;
  std::string against;
  std::string reproducer;
  /// Infinite unless given.
  double tolerance = HUGE_VAL;

  std::optional<double> limit() const {
    return tolerance == HUGE_VAL ? std::nullopt : std::optional(tolerance);
  }
};

class ModelRunner : public debug::Runner {
 public:
  ModelRunner(const Model& model, const Options& options) : model_(model), options_(options) {}

 private:
  NamedTensors compileAndRun(const Graph& graph, const NamedTensors& inputs) const override {
    // The parts that shrinking tries would only fill the cache.
    const CompileResult result = &graph == &model_.graph
                                     ? compileModel(model_, options_)
                                     : compileCached(graph, compileOptionsOf(options_), std::nullopt);
    return Call(result.load(), inputs, options_).run();
  }
  NamedTensors interpretInPlace(Graph graph, const NamedTensors& inputs,
                                const Observer& observer) const override {
    return interpretModel({model_.name, std::move(graph)}, inputs, options_.seed, observer);
  }

  const Model& model_;
  const Options& options_;
};

/// Values that PyTorch gave, under the names of results or of nodes.
struct SavedValues {
  NamedTensors results;
  NamedTensors nodes;
};

SavedValues readSaved(const std::string& path, const Graph& graph, const NamedTensors& results) {
  std::vector<std::string> known;
  for (const NamedTensor& result : results) known.push_back(result.name);
  SavedValues saved;
  for (NamedTensor& entry : readTensors(InputFile::open(path))) {
    if (entry.name.empty() && results.size() != 1)
      fail("{}: a .npy file holds one tensor, but the model has {} results", path, results.size());
    if (entry.name.empty()) entry.name = results[0].name;
    const auto isNamed = [&](const auto& node) {
      return node->name == entry.name && node->kind == Node::Kind::CallFunction &&
             node->annotation.kind != Annotation::Kind::List;
    };
    const bool isResult = std::ranges::count(known, entry.name) > 0;
    if (!isResult && std::ranges::none_of(graph.nodes(), isNamed))
      fail("{}: the model has no result or node named {}{}", path, entry.name, didYouMean(entry.name, known));
    (isResult ? saved.results : saved.nodes).push_back(entry);
  }
  if (saved.results.empty() && saved.nodes.empty()) fail("{}: the file holds no tensors", path);
  return saved;
}

void noteNans(VerifyReport& report, const Node& node, const Arg& value) {
  if (report.firstNan) return;
  int64_t count = 0;
  forEachTensor(value, [&](const Tensor& tensor) { count += debug::countNans(tensor); });
  if (count > 0) report.firstNan = {Place::of(node), count};
}

void explainDivergence(const Model& model, const NamedTensors& inputs, const VerifyOptions& options,
                       VerifyReport& report) {
  const debug::Divergence& found = report.divergence.emplace(debug::findDivergence(
      model.graph, inputs, ModelRunner(model, options), compileOptionsOf(options), options.limit()));
  if (options.reproducer.empty()) return;
  report.reproducerFile = options.reproducer;
  writeTensors(options.reproducer + ".inputs.safetensors", found.inputs);
  saveModel(found.reproducer, options.reproducer, GraphFormat::Text);
}

void compareResults(const Model& model, const NamedTensors& inputs, const VerifyOptions& options,
                    VerifyReport& report) {
  const ModelRunner runner(model, options);
  const NamedTensors actual = runner.compiled(model.graph, inputs);
  const SavedValues saved =
      options.expected.empty() ? SavedValues() : readSaved(options.expected, model.graph, actual);
  for (size_t i = 0; i < inputs.size(); ++i)
    noteNans(report, *model.graph.placeholders()[i], inputs[i].tensor);
  const NamedTensors reference =
      runner.interpreted(markOrigins(model.graph), inputs, [&](const Node& node, const Arg& value) {
        noteNans(report, node, value);
        const auto wanted = std::ranges::find(saved.nodes, node.source.origin, &NamedTensor::name);
        if (wanted == saved.nodes.end() || !value.is<Tensor>()) return;
        report.saved.push_back(
            debug::compare({{node.name, value.toTensor()}}, {*wanted}, options.limit()).front());
        if (!report.saved.back().passes() && !report.firstDifference)
          report.firstDifference = Place::of(node);
      });
  report.outputs = debug::compare(actual, reference, options.limit());
  std::ranges::copy(debug::compare(actual, saved.results, options.limit()), std::back_inserter(report.saved));
  if (debug::allPass(report.outputs)) return;
  if (const auto closeCall = debug::findCloseCall(model.graph, inputs, actual, runner, options.limit())) {
    report.outputs = closeCall->outputs;
    report.closeCall = Place::of(closeCall->node);
  } else {
    explainDivergence(model, inputs, options, report);
  }
}

void compareModules(const Model& model, const NamedTensors& inputs, const VerifyOptions& options,
                    VerifyReport& report) {
  Options plain = options;
  plain.graph = 0;
  const Model reference = openModel(InputFile::open(options.against), plain);
  if (const size_t count = reference.graph.placeholders().size(); count != inputs.size())
    fail("{} takes {} inputs, but {} takes {}", reference.name, count, model.name, inputs.size());
  report.modules = debug::rankModules(model.graph, reference.graph, inputs, ModelRunner(model, options));
  if (report.modules.empty())
    fail("{} and {} have no module in common whose results could be compared", model.name, reference.name);
}

/// Saved values cannot be computed again from other operands, so a close call in them cannot be ruled out.
std::string closeCallHint(const Graph& graph) {
  const auto decision =
      std::ranges::find_if(graph.nodes(), [](const auto& node) { return debug::isDecision(*node); });
  if (decision == graph.nodes().end()) return "";
  return fmt::format(" If so, save the operands of calls such as {} too, where rounding alone can decide.",
                     (*decision)->name);
}

void verifyCommand(const VerifyOptions& options) {
  checkStandardInput(options);
  if (std::isnan(options.tolerance) || options.tolerance < 0)
    throw UsageError("--tolerance must not be negative");
  if (options.reproducer == "-") throw UsageError("--reproducer needs a file, beside which its inputs go");
  Model model = openModel(InputFile::open(options.file), options);
  // Saved results belong to the inputs that they were computed from.
  const bool makesUpInputs = options.inputs.empty() && options.expected.empty();
  NamedTensors inputs;
  if (!makesUpInputs && (!options.graphOnly || !options.inputs.empty()))
    inputs = readInputs(options.inputs, Signature::of(model.graph));
  annotateInputs(model.graph, inputs);
  VerifyReport report{.graph = withContext(model.name, [&] { return verifyAnnotations(model.graph); })};
  if (!options.graphOnly) {
    if (makesUpInputs) inputs = seededInputs(options.seed, Signature::of(model.graph));
    (options.against.empty() ? compareResults : compareModules)(model, inputs, options, report);
  }
  options.json ? printResult(report.asJson()) : printResult(report.asText());

  const auto firstFailure = [](const auto& comparisons) {
    return std::ranges::find_if_not(comparisons, &debug::Comparison::passes)->name;
  };
  if (!debug::allPass(report.outputs)) {
    const std::string message = fmt::format("{}: the compiled code and the interpreter disagree on {}",
                                            model.name, firstFailure(report.outputs));
    // Rounding alone exceeds a limit that is tight enough.
    if (options.limit()) throw Error(message);
    throw InternalError(message);
  }
  if (!debug::allPass(report.saved))
    fail(
        "{}: {} differs from {}, although the compiled code agrees with the interpreter; were the inputs and "
        "weights the same?{}",
        model.name, firstFailure(report.saved), options.expected, closeCallHint(model.graph));
}

}  // namespace

void declareVerify(Subcommand& command) {
  command.describe("Check a model, and find where its results first go wrong",
                   {"ingot verify model.pt2 --inputs inputs.safetensors --reproducer small.fx",
                    "ingot verify model.pt2 --inputs inputs.safetensors --expected outputs.safetensors",
                    "ingot verify quantized.pt2 --against float.pt2"});
  auto& options = command.keep<VerifyOptions>();
  addModel(command, options);
  addInputsOrSeed(command, options);
  command.addText("--expected", "FILE", options.expected,
                  "Also compare with values saved from PyTorch, named as results or nodes");
  command.addText("--against", "FLOAT_MODEL", options.against,
                  "Rank a quantized model's modules by their error against this one");
  command.addText("--reproducer", "OUT", options.reproducer,
                  "Save the shrunk graph of a difference, with its weights and inputs");
  command.addReal("--tolerance", options.tolerance,
                  "The error allowed in floats, as a share of the largest value (default: 2e-4)");
  command.addSwitch("--graph-only", options.graphOnly,
                    "Check the graph and its annotations, and run nothing");
  addNoCache(command, options);
  addRandomWeights(command, options);
  addJson(command, options);
  command.exclude("--against", "--graph-only");
  for (const char* flag : {"--expected", "--reproducer", "--tolerance"}) {
    command.exclude("--against", flag);
    command.exclude("--graph-only", flag);
  }
  command.onRun([&options] { verifyCommand(options); });
}

}  // namespace ingot::cli
