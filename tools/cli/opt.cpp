#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "compiler/model/model_file.h"
#include "compiler/pt2/write/pt2_writer.h"
#include "compiler/view/color.h"
#include "compiler/view/graph_diff.h"
#include "ir/formats/text/printer.h"
#include "ir/support/error_context.h"
#include "passes/analysis/summary.h"
#include "passes/aten/passes.h"
#include "tools/cli/passes.h"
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
  bool quiet = false;
};

struct PassTime {
  std::string_view pass;
  double milliseconds = 0;
  size_t calls = 0;
};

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

std::vector<PassTime> runPasses(const Passes& passes, Model& model, const OptOptions& options) {
  const bool inColor = wantsColor(options.color, STDERR_FILENO);
  std::vector<PassTime> times;
  for (const GraphPass* pass : passes) {
    const auto start = std::chrono::steady_clock::now();
    Graph result = runPass(*pass, model);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    const auto isCall = [](const auto& node) { return node->kind == Node::Kind::CallFunction; };
    times.push_back(
        {pass->name, time.count(), static_cast<size_t>(std::ranges::count_if(result.nodes(), isCall))});
    if (options.diff) {
      const std::string changes = diffGraphs(model.graph, result);
      const std::string text =
          fmt::format("# {}{}\n{}", pass->name, changes.empty() ? " changed nothing" : "", changes);
      say(inColor ? colorDiff(text) : text);
    }
    if (std::ranges::any_of(options.printAfter,
                            [&](const std::string& name) { return name == "all" || name == pass->name; })) {
      const std::string text = fmt::format("# after {}\n{}\n", pass->name, printText(result));
      say(inColor ? colorGraph(text) : text);
    }
    model.graph = std::move(result);
  }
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

void report(const GraphSummary& before, const GraphSummary& after, const std::vector<PassTime>& times,
            const OptOptions& options) {
  Table rows = {{"pass", "ms", "nodes"}};
  std::vector<std::string> items;
  for (const auto& [pass, milliseconds, calls] : times) {
    rows.push_back({std::string(pass), fmt::format("{:.1f}", milliseconds), std::to_string(calls)});
    items.push_back(jsonObject(
        {{"name", jsonString(pass)}, {"ms", jsonFloat(milliseconds)}, {"nodes", std::to_string(calls)}}));
  }
  if (options.json) {
    const JsonMembers members = {
        {"before", asJson(before)}, {"after", asJson(after)}, {"passes", jsonArrayBlock(items)}};
    options.output == "-" ? say(jsonObjectBlock(members) + "\n") : printResult(members);
    return;
  }
  if (options.timings) say(formatTable(rows) + "\n");
  say(formatTable({{"", "nodes", "FLOPs", "bytes moved", "peak memory", "weights"},
                   asRow("before", before),
                   asRow("after", after)}));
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
  Model model = openModel(file, options);
  const GraphSummary before = options.quiet ? GraphSummary() : summarize(model.graph);
  // Only PyTorch's callers can tell what a result shares memory with.
  const std::set<std::string> separate =
      format == "pt2" ? aten::resultsWithOwnMemory(model.graph) : std::set<std::string>();
  const std::vector<PassTime> times = runPasses(passes, model, options);
  if (format == "pt2") {
    model.graph = aten::separateResults(model.graph, separate);
    withContext(model.name, [&] { writePt2(model.graph, options.output, Pt2Origin::of(file)); });
  } else if (format == "text" && options.output == "-" && wantsColor(options.color, STDOUT_FILENO)) {
    printResult(colorGraph(printGraph(model.graph, GraphFormat::Text)));
  } else if (!saveModel(model.graph, options.output,
                        format == "json" ? GraphFormat::Json : GraphFormat::Text)) {
    warn(
        "the weights are not written; -o FILE puts them in a file beside the graph, and --format pt2 in the "
        "stream");
  }
  if (!options.quiet) report(before, summarize(model.graph), times, options);
}

}  // namespace

void declareOpt(Subcommand& command) {
  command.describe("Optimize a model's graph, for PyTorch or for Ingot",
                   {"ingot opt model.pt2 -o optimized.pt2",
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
  command.addSwitch("-q,--quiet", options.quiet, "Leave out the summary");
  addColor(command, options.color);
  addRandomWeights(command, options);
  addJson(command, options);
  command.exclude("--quiet", "--json");
  command.exclude("--quiet", "--timings");
  command.onRun([&options] { optCommand(options); });
}

}  // namespace ingot::cli
