#include <algorithm>

#include "compiler/import/model_file.h"
#include "ir/error_context.h"
#include "ir/verifier.h"
#include "passes/graph_pipeline.h"
#include "tools/cli/model.h"
#include "tools/cli/report.h"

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
  if (found == passes.end())
    throw UsageError(fmt::format("there is no pass named '{}'; `ingot opt --list-passes` lists them", name));
  return &*found;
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

}  // namespace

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

}  // namespace ingot::cli
