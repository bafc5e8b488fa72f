#include "compiler/import/model_file.h"
#include "ir/error.h"
#include "ir/text/dot.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

void printCommand(const Options& options) {
  if (options.format == "html")
    fail("--format html is not available in this version of Ingot; use text, json or dot");
  // Not verified: a broken graph is one that people most want to look at.
  const StoredGraph model = loadModel(InputFile::open(options.file), WeightPolicy::Skip);
  const GraphFormat format = options.format == "json" ? GraphFormat::Json : GraphFormat::Text;
  printResult(options.format == "dot" ? printDot(model.graph)
                                      : printGraph(model.graph, format, model.weightsFile, options.verbose));
}

}  // namespace

void declarePrint(Subcommand& command) {
  command.describe("Print a model's graph with dtypes, sizes, strides and devices",
                   {"ingot print model.pt2 --format dot | dot -Tsvg > model.svg"});
  auto& options = command.keep<Options>();
  addModel(command, options);
  command.addChoice("--format", {"text", "json", "dot", "html"}, options.format,
                    "The form to print (default: text; html is not available yet)");
  command.addSwitch("--verbose", options.verbose, "Show what each tensor subclass says of itself");
  command.onRun([&options] { printCommand(options); });
}

}  // namespace ingot::cli
