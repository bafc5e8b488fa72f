#include <algorithm>

#include "compiler/import/model_file.h"
#include "ir/error_context.h"
#include "ir/suggestion.h"
#include "ir/verifier.h"
#include "passes/graph_pipeline.h"
#include "tools/cli/model.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

std::string passList() {
  Table rows;
  for (const GraphPass& pass : graphPasses())
    rows.push_back({std::string(pass.name), std::string(pass.summary)});
  return formatTable(rows);
}

const GraphPass* passNamed(const std::string& name) {
  const std::span<const GraphPass> passes = graphPasses();
  const auto found = std::ranges::find(passes, name, &GraphPass::name);
  if (found != passes.end()) return &*found;
  std::vector<std::string> known;
  for (const GraphPass& pass : passes) known.emplace_back(pass.name);
  throw UsageError(fmt::format("there is no pass named '{}'{}\n`ingot opt --list-passes` lists them.", name,
                               didYouMean(name, known)));
}

GraphFormat formatOf(const Options& options) {
  const auto isChosen = [&](const std::string& name) {
    return options.format.empty() ? options.output.ends_with("." + name) : options.format == name;
  };
  if (isChosen("pt2"))
    fail("writing .pt2 is not available in this version of Ingot; use --format text or json");
  return isChosen("json") ? GraphFormat::Json : GraphFormat::Text;
}

void applyPass(const GraphPass& pass, Model& model) {
  model.graph = withContext(model.name, [&] { return pass.run(model.graph); });
  try {
    verifyStructure(model.graph);
  } catch (const Error& error) {
    bug("the pass {} broke the graph: {}", pass.name, error.what());
  }
}

void optCommand(const Options& options) {
  if (options.listPasses) {
    printResult(passList());
    return;
  }
  if (options.file.empty()) throw UsageError("MODEL is required\nSee `ingot opt --help`.");
  std::vector<const GraphPass*> passes;
  for (const std::string& name : options.passes) passes.push_back(passNamed(name));
  const GraphFormat format = formatOf(options);

  Model model = openModel(InputFile::open(options.file), options);
  for (const GraphPass* pass : passes) applyPass(*pass, model);
  if (!saveModel(model.graph, options.output.empty() ? "-" : options.output, format)) {
    warn("the weights are not written; -o FILE puts them in a file beside the graph");
  }
}

}  // namespace

void declareOpt(Subcommand& command) {
  command.describe("Run passes over a model's graph",
                   {"ingot opt model.pt2 --passes functionalize,cse,dce -o model.fx"});
  auto& options = command.keep<Options>();
  addModel(command, options, /*required=*/false);
  command.addList("--passes", options.passes, "The passes to run, in order (default: none)");
  command.addSwitch("--list-passes", options.listPasses, "List the passes and stop");
  command.addChoice("--format", {"text", "json", "pt2"}, options.format,
                    "The form to write (default: by OUT's extension, or text; pt2 is not available yet)");
  command.addText("-o,--output", "OUT", options.output,
                  "Where to write; weights go to OUT.safetensors (default: -)");
  addRandomWeights(command, options);
  command.onRun([&options] { optCommand(options); });
}

}  // namespace ingot::cli
