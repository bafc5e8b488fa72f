#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "compiler/files/file_kind.h"
#include "compiler/model/model_file.h"
#include "compiler/pt2/write/pt2_writer.h"
#include "compiler/view/color.h"
#include "compiler/view/graph_diff.h"
#include "ir/formats/text/printer.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error_context.h"
#include "passes/analysis/effects.h"
#include "passes/analysis/summary.h"
#include "passes/aten/passes.h"
#include "tools/cli/inputs.h"
#include "tools/cli/passes.h"
#include "tools/cli/pytorch.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"
#include "tools/cli/terminal.h"

namespace ingot::cli {
namespace {

struct OptOptions : Options {
  std::vector<std::string> printAfter;
  std::string color;
  bool diff = false;
  bool timings = false;
  bool time = false;
  bool quiet = false;
};

struct PassReport {
  std::string_view pass;
  double milliseconds = 0;
  size_t calls = 0;
  /// How many more calls of each operator there are afterwards.
  std::map<std::string, int> gains;
  /// The values that have other strides afterwards.
  int restrided = 0;
};

PassReport describePass(std::string_view pass, double milliseconds, const Graph& before, const Graph& after) {
  PassReport step{pass, milliseconds};
  std::unordered_map<std::string_view, const TensorMeta*> old;
  for (const auto& node : before.nodes()) {
    if (node->kind == Node::Kind::CallFunction) --step.gains[std::string(familyOf(*node))];
    if (node->annotation.kind == Annotation::Kind::Tensor) old[node->name] = &node->meta();
  }
  for (const auto& node : after.nodes()) {
    if (node->kind != Node::Kind::CallFunction) continue;
    ++step.calls;
    ++step.gains[std::string(familyOf(*node))];
    const TensorMeta& meta = node->annotation.tensor;
    if (old.contains(node->name) && old[node->name]->sizes == meta.sizes &&
        !hasStrides(meta, old[node->name]->strides))
      ++step.restrided;
  }
  std::erase_if(step.gains, [](const auto& gain) { return gain.second == 0; });
  return step;
}

void say(const std::string& text) { std::fputs(text.c_str(), stderr); }

std::string formatOf(const Options& options) {
  if (!options.format.empty()) return options.format;
  return options.output.ends_with(".pt2") ? "pt2" : options.output.ends_with(".json") ? "json" : "text";
}

void checkPrintedPasses(const OptOptions& options, const Passes& passes) {
  for (const std::string& name : options.printAfter) {
    if (name != "all" && std::ranges::count(passes, passNamed(name)) == 0)
      throw UsageError(fmt::format("--print-after names {}, which is not among the passes that run", name));
  }
}

std::vector<PassReport> runPasses(const Passes& passes, Model& model, const OptOptions& options) {
  const bool inColor = wantsColor(options.color, STDERR_FILENO);
  std::vector<PassReport> times;
  const auto run = [&](std::string_view pass, const std::function<Graph()>& change) {
    const auto start = std::chrono::steady_clock::now();
    Graph result = change();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    times.push_back(describePass(pass, time.count(), model.graph, result));
    if (options.diff) {
      const std::string changes = diffGraphs(model.graph, result);
      const std::string text =
          fmt::format("# {}{}\n{}", pass, changes.empty() ? " changed nothing" : "", changes);
      say(inColor ? colorDiff(text) : text);
    }
    if (std::ranges::any_of(options.printAfter,
                            [&](const std::string& name) { return name == "all" || name == pass; })) {
      const std::string text = fmt::format("# after {}\n{}\n", pass, printText(result));
      say(inColor ? colorGraph(text) : text);
    }
    model.graph = std::move(result);
  };
  if (const std::vector<UserRule> rules = readRuleFiles(options.rules); !rules.empty()) {
    std::vector<size_t> counts;
    run("rules", [&] { return runRules(rules, model, counts); });
    warnOfUnusedRules(rules, counts);
  }
  for (const GraphPass* pass : passes) run(pass->name, [&] { return runPass(*pass, model); });
  return times;
}

std::string jsonAmount(const Sym& amount) {
  return amount.isConstant() ? amount.str() : jsonString(amount.str());
}

std::string asJson(const GraphSummary& summary) {
  return jsonObject({{"nodes", std::to_string(summary.calls)},
                     {"flops", jsonAmount(summary.cost.flops)},
                     {"bytes", jsonAmount(summary.cost.bytes)},
                     {"peak_bytes", jsonAmount(summary.peakBytes)},
                     {"weight_bytes", jsonAmount(summary.weightBytes)}});
}

std::vector<std::string> asRow(const std::string& name, const GraphSummary& summary) {
  return {name,
          std::to_string(summary.calls),
          formatAmount(summary.cost.flops, "FLOP") + (summary.cost.isComplete ? "" : " or more"),
          formatAmount(summary.cost.bytes, "B"),
          formatAmount(summary.peakBytes, "B"),
          formatAmount(summary.weightBytes, "B")};
}

/// `callTimes` are PyTorch's for the two programs, if they were asked for.
void report(const GraphSummary& before, const GraphSummary& after, const std::vector<PassReport>& steps,
            const std::vector<Json>& callTimes, const OptOptions& options) {
  Table timings = {{"pass", "ms", "nodes"}};
  Table changes;
  std::vector<std::string> items;
  for (const auto& [pass, milliseconds, calls, gains, restrided] : steps) {
    JsonMembers members;
    std::vector<std::string> words;
    for (const auto& [family, gain] : gains) {
      members.emplace_back(family, std::to_string(gain));
      words.push_back(fmt::format("{:+} {}", gain, family));
    }
    if (restrided > 0) words.push_back(fmt::format("{} with other strides", restrided));
    if (!words.empty()) changes.push_back({std::string(pass), fmt::format("{}", fmt::join(words, ", "))});
    timings.push_back({std::string(pass), fmt::format("{:.1f}", milliseconds), std::to_string(calls)});
    items.push_back(jsonObject({{"name", jsonString(pass)},
                                {"ms", jsonFloat(milliseconds)},
                                {"nodes", std::to_string(calls)},
                                {"calls", jsonObject(members)},
                                {"restrided", std::to_string(restrided)}}));
  }
  JsonMembers members = {
      {"before", asJson(before)}, {"after", asJson(after)}, {"passes", jsonArrayBlock(items)}};
  Table totals = {{"", "nodes", "FLOPs", "bytes moved", "peak memory", "weights"},
                  asRow("before", before),
                  asRow("after", after)};
  if (!callTimes.empty()) {
    members.emplace_back("pytorch_ms",
                         jsonObject({{"before", callTimes[0].dump()}, {"after", callTimes[1].dump()}}));
    totals[0].emplace_back("in PyTorch");
    for (size_t i = 0; i < 2; ++i) totals[i + 1].push_back(fmt::format("{:.3g} ms", callTimes[i].toDouble()));
  }
  if (options.json) {
    options.output == "-" ? say(jsonObjectBlock(members) + "\n") : printResult(members);
    return;
  }
  if (options.timings) say(formatTable(timings) + "\n");
  say((changes.empty() ? "" : formatTable(changes) + "\n") + formatTable(totals));
}

void optCommand(const OptOptions& options) {
  if (options.listPasses) {
    printResult(passList());
    return;
  }
  if (options.file.empty()) throw UsageError("MODEL is required\nSee `ingot opt --help`.");
  const Passes passes =
      passesNamed(options.passes.empty() ? std::vector<std::string>{"default"} : options.passes);
  checkPrintedPasses(options, passes);
  const std::string format = formatOf(options);
  if (format == "pt2" && options.output == "-" && ::isatty(STDOUT_FILENO) != 0)
    throw UsageError("a .pt2 is not for a terminal; give -o OUT");

  const InputFile file = InputFile::open(options.file);
  std::error_code ignored;
  if (options.time &&
      (format != "pt2" || options.output == "-" || std::filesystem::is_other(options.output, ignored) ||
       !std::filesystem::is_regular_file(options.file, ignored) || identify(file) != FileKind::Pt2))
    throw UsageError("--time runs two .pt2 files in PyTorch; give one as MODEL, and -o OUT.pt2");
  Model model = openModel(file, options);
  if (!options.inputs.empty())
    annotateInputs(model.graph, readInputs(options.inputs, Signature::of(model.graph)));
  const GraphSummary before = options.quiet ? GraphSummary() : summarize(model.graph);
  // Only PyTorch's callers can tell what a result shares memory with.
  const std::set<std::string> separate =
      format == "pt2" ? aten::resultsWithOwnMemory(model.graph) : std::set<std::string>();
  const std::vector<PassReport> times = runPasses(passes, model, options);
  if (format == "pt2") {
    model.graph = aten::separateResults(model.graph, separate);
    model.graph = runPass(*passNamed("recompose"), model);
    withContext(model.name, [&] { writePt2(model.graph, options.output, Pt2Origin::of(file)); });
  } else if (format == "text" && options.output == "-" && wantsColor(options.color, STDOUT_FILENO)) {
    printResult(colorGraph(printGraph(model.graph, GraphFormat::Text)));
  } else if (!saveModel(model.graph, options.output,
                        format == "json" ? GraphFormat::Json : GraphFormat::Text)) {
    warn(
        "the weights are not written; -o FILE puts them in a file beside the graph, and --format pt2 in the "
        "stream");
  }
  const std::vector<Json> callTimes =
      options.time ? Json::parse(askPyTorch("time", {options.file, options.output})).items()
                   : std::vector<Json>();
  if (!options.quiet) report(before, summarize(model.graph), times, callTimes, options);
}

}  // namespace

void declareOpt(Subcommand& command) {
  command.describe("Optimize a model's graph, for PyTorch or for Ingot",
                   {"ingot opt model.pt2 -o optimized.pt2 --time",
                    "ingot opt model.pt2 --passes remove-writes,merge-batch-norms --diff -o model.fx",
                    "ingot opt model.pt2 --format pt2 | ingot compile - -o model.ingot"});
  auto& options = command.keep<OptOptions>();
  options.output = "-";
  addModel(command, options, /*required=*/false);
  command.addList("--passes", options.passes,
                  "The passes to run, in order; `default` is the usual pipeline, and `none` only converts");
  command.addSwitch("--list-passes", options.listPasses, "List the passes and stop");
  command.addChoice("--format", {"text", "json", "pt2"}, options.format,
                    "The form to write (default: by OUT's extension, or text)");
  command.addText("-o,--output", "OUT", options.output,
                  "Where to write; the weights of text and JSON go to OUT.safetensors (default: -)");
  command.addList("--print-after", options.printAfter, "Show the graph after these passes, or after `all`");
  command.addSwitch("--diff", options.diff, "Show what each pass changed");
  command.addSwitch("--timings", options.timings, "Show the time that each pass took");
  command.addSwitch("--time", options.time, "Time a call of both programs in PyTorch");
  addRules(command, options);
  addExampleInputs(command, options);
  command.addSwitch("-q,--quiet", options.quiet, "Leave out the summary");
  addColor(command, options.color);
  addRandomWeights(command, options);
  addJson(command, options);
  command.exclude("--quiet", "--json");
  command.exclude("--quiet", "--timings");
  command.exclude("--quiet", "--time");
  command.onRun([&options] { optCommand(options); });
}

}  // namespace ingot::cli
