#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "compiler/files/output_file.h"
#include "compiler/model/model_file.h"
#include "compiler/view/color.h"
#include "compiler/view/notes.h"
#include "compiler/view/page.h"
#include "compiler/view/selection.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/formats/text/dot.h"
#include "ir/formats/text/print_options.h"
#include "ir/replay/cost.h"
#include "ir/replay/verifier.h"
#include "ir/support/error_context.h"
#include "passes/analysis/origins.h"
#include "tools/cli/command_line.h"
#include "tools/cli/passes.h"
#include "tools/cli/profile.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"
#include "tools/cli/terminal.h"

namespace ingot::cli {
namespace {

struct ViewOptions : Options {
  std::string stage = "captured";
  std::string after;
  Selection selection;
  std::string color;
  std::string profileFile;
  std::string code = "asm";
  bool noStrides = false;
  bool noDevices = false;
  bool noSource = false;
  bool aliasing = false;
  bool cost = false;

  bool showsKernels() const { return stage == "kernels" || stage == "loops"; }
  bool isText() const { return format.empty() || format == "text"; }
};

void checkFlags(const ViewOptions& options) {
  if (!options.isText() && (options.showsKernels() || options.noStrides || options.noDevices ||
                            options.noSource || options.aliasing || options.cost))
    throw UsageError("the kernel stages and the switches for annotations need --format text");
  if (!options.profileFile.empty() && options.format != "html")
    throw UsageError("--profile needs --format html");
}

/// The default pipeline up to the pass, or else the compiler's.
void runThrough(const GraphPass& last, Model& model) {
  const Passes usual = passesNamed({"default"});
  if (std::ranges::count(usual, &last) > 0) {
    for (const GraphPass* pass : usual) {
      model.graph = runPass(*pass, model);
      if (pass == &last) return;
    }
  }
  std::optional<Graph> found;
  withContext(model.name, [&] {
    reduceToPrimitives(model.graph, [&](std::string_view pass, const Graph& graph) {
      if (!found && pass == last.name) found = graph.clone();
    });
  });
  model.graph = found ? std::move(*found) : runPass(last, model);
}

void advance(Model& model, const ViewOptions& options) {
  withContext(model.name, [&] { verifyStructure(model.graph); });
  if (!options.after.empty()) runThrough(*passNamed(options.after), model);
  if (options.stage == "primitives")
    model.graph = withContext(model.name, [&] { return reduceToPrimitives(model.graph); });
  for (const GraphPass* pass : options.stage == "optimized" ? passesNamed({"default"}) : Passes())
    model.graph = runPass(*pass, model);
}

std::string noteOn(const Node& node, const ViewOptions& options) {
  const std::string aliasing = options.aliasing ? describeAliasing(node) : "";
  const std::string cost = options.cost ? describeCost(node) : "";
  return aliasing + (aliasing.empty() || cost.empty() ? "" : "; ") + cost;
}

std::string printAnnotated(const Graph& graph, const std::string& weightsFile, const ViewOptions& options) {
  std::string text = printTextWith(graph, {.weightsFile = weightsFile,
                                           .verbose = options.verbose,
                                           .strides = !options.noStrides,
                                           .devices = !options.noDevices,
                                           .sources = !options.noSource,
                                           .note = [&](const Node& node) { return noteOn(node, options); }});
  if (!options.cost) return text;
  const Cost total = costOf(graph);
  return text + fmt::format("# In all: {}{}, {}\n", formatAmount(total.flops, "FLOP"),
                            total.isComplete ? "" : " or more", formatAmount(total.bytes, "B"));
}

/// The steps of the whole program that do the work of a shown node.
KernelListing kernelsOf(const Graph& whole, const Graph& shown, const ViewOptions& options, EmitStage code) {
  std::unordered_map<std::string, const Node*> nodes;
  for (const auto& node : shown.nodes()) nodes.emplace(node->source.origin, node.get());
  verifyStructure(whole);
  KernelListing listing = listKernels(whole, compileOptionsOf(options), code);
  if (&whole == &shown) return listing;
  for (KernelListing::Step& step : listing.steps) {
    std::erase_if(step.nodes, [&](const Node* node) { return !nodes.contains(node->source.origin); });
    for (const Node*& node : step.nodes) node = nodes.at(node->source.origin);
  }
  std::erase_if(listing.steps, [](const KernelListing::Step& step) { return step.nodes.empty(); });
  return listing;
}

std::string printKernels(const KernelListing& listing, const ViewOptions& options) {
  std::string text;
  for (const KernelListing::Step& step : listing.steps) {
    text += fmt::format("{}kernel {}  # step {}\n", text.empty() ? "" : "\n", step.kernel, step.label);
    for (const Node* node : step.nodes) {
      std::vector<std::string> notes = {options.noSource ? "" : node->source.str(), noteOn(*node, options)};
      std::erase(notes, "");
      text += fmt::format("    {} = {}{}{}\n", node->name, printValue(*node), notes.empty() ? "" : "  # ",
                          fmt::join(notes, "; "));
    }
    if (options.stage == "loops") text += step.loops;
  }
  return text;
}

std::string printHtml(const Model& model, const Graph& shown, const ViewOptions& options) {
  PageContents contents{.title = std::filesystem::path(model.name).filename()};
  try {
    contents.kernels =
        kernelsOf(model.graph, shown, options, stageNamed(options.code).value_or(EmitStage::Loops));
  } catch (const Error& error) {
    if (!options.profileFile.empty()) fail("{}: {}", model.name, error.what());
    contents.whyNoKernels = fmt::format("The graph does not compile: {}", error.what());
  }
  if (!options.profileFile.empty())
    contents.milliseconds = readStepTimes(InputFile::open(options.profileFile), contents.kernels);
  const Page page = printPage(shown, contents);
  if (!page.isLaidOut)
    warn("Graphviz's dot is not installed, so the page draws each level as a plain column");
  return page.html;
}

void printCommand(const ViewOptions& options) {
  checkFlags(options);
  if (!options.after.empty()) passNamed(options.after);
  const bool runsPasses =
      !options.after.empty() || options.stage == "optimized" || options.stage == "primitives";
  const bool readsWeights = runsPasses || options.showsKernels() || options.format == "html";
  const InputFile file = chosenGraph(InputFile::open(options.file), options);
  // Not verified: a broken graph is one that people most want to look at.
  StoredGraph stored = loadModel(file, !readsWeights           ? WeightPolicy::Skip
                                       : options.randomWeights ? WeightPolicy::LoadOrInvent
                                                               : WeightPolicy::Load);
  Model model{file.name(), std::move(stored.graph)};
  if (runsPasses) {
    advance(model, options);
    stored.weightsFile.clear();
  }
  model.graph =
      options.showsKernels() || options.format == "html" ? markOrigins(model.graph) : std::move(model.graph);
  std::optional<Graph> part;
  if (!options.selection.module.empty() || !options.selection.around.empty())
    part = withContext(model.name, [&] { return selectCalls(model.graph, options.selection); });
  const Graph& shown = part ? *part : model.graph;

  std::string text;
  if (options.showsKernels()) {
    text = printKernels(
        withContext(model.name, [&] { return kernelsOf(model.graph, shown, options, EmitStage::Loops); }),
        options);
  } else if (options.isText()) {
    text = printAnnotated(shown, stored.weightsFile, options);
  } else if (options.format == "html") {
    text = printHtml(model, shown, options);
  } else {
    text =
        options.format == "dot" ? printDot(shown) : printGraph(shown, GraphFormat::Json, stored.weightsFile);
  }
  const bool inColor =
      options.isText() && wantsColor(options.color, options.output == "-" ? STDOUT_FILENO : -1);
  writeFile(options.output, inColor ? colorGraph(text) : text);
}

}  // namespace

void declarePrint(Subcommand& command) {
  command.describe("Print a model's graph with dtypes, sizes, strides and devices",
                   {"ingot print model.pt2 --module encoder.layer.0 --cost --aliasing",
                    "ingot print model.pt2 --stage kernels",
                    "ingot print model.pt2 --format html --profile bench.json -o model.html"});
  auto& options = command.keep<ViewOptions>();
  options.output = "-";
  addModel(command, options);
  command.addChoice("--format", {"text", "json", "dot", "html"}, options.format,
                    "The form to print (default: text)");
  command.addText("-o,--output", "OUT", options.output, "Where to write (default: -)");
  command.addChoice("--stage", {"captured", "optimized", "primitives", "kernels", "loops"}, options.stage,
                    "How far to take the graph first (default: captured)");
  command.addText("--after", "PASS", options.after, "Stop after this pass of `ingot opt` or of the compiler");
  command.addText("--module", "PATH", options.selection.module,
                  "Only the calls inside this module; * matches anything");
  command.addText("--around", "NODE", options.selection.around, "Only the calls near this node");
  command.addInteger("--radius", options.selection.radius, 0, 1'000'000,
                     "How many edges away is near (default: 2)");
  command.addSwitch("--no-strides", options.noStrides, "Leave out strides and offsets");
  command.addSwitch("--no-devices", options.noDevices, "Leave out devices");
  command.addSwitch("--no-source", options.noSource, "Leave out source lines and modules");
  command.addSwitch("--verbose", options.verbose, "Show what each tensor subclass says of itself");
  command.addSwitch("--aliasing", options.aliasing, "Show what each call aliases and writes");
  command.addSwitch("--cost", options.cost, "Show each call's FLOPs and bytes");
  addColor(command, options.color);
  command.addText("--profile", "FILE", options.profileFile,
                  "Colour the page by the times of `ingot bench --profile --json`");
  command.addChoice("--code", {"asm", "llvm", "mlir", "none"}, options.code,
                    "The generated code that the page shows (default: asm)");
  addPrecision(command, options);
  addRandomWeights(command, options);
  command.exclude("--stage", "--after");
  command.onRun([&options] { printCommand(options); });
}

}  // namespace ingot::cli
