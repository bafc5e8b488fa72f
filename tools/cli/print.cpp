#include "compiler/import/model_file.h"
#include "ir/error.h"
#include "ir/text/dot.h"
#include "tools/cli/commands.h"
#include "tools/cli/report.h"

namespace ingot::cli {

void printCommand(const Options& options) {
  if (options.format == "html")
    fail("--format html is not available in this version of Ingot; use text, json or dot");
  // Not verified: a broken graph is one that people most want to look at.
  const StoredGraph model = loadModel(InputFile::open(options.file), WeightPolicy::Skip);
  const GraphFormat format = options.format == "json" ? GraphFormat::Json : GraphFormat::Text;
  printResult(options.format == "dot" ? printDot(model.graph)
                                      : printGraph(model.graph, format, model.weightsFile, options.verbose));
}

}  // namespace ingot::cli
