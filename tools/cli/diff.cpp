#include <unistd.h>

#include <filesystem>

#include "compiler/files/output_file.h"
#include "compiler/view/changes.h"
#include "compiler/view/color.h"
#include "compiler/view/page.h"
#include "ir/support/error_context.h"
#include "tools/cli/model.h"
#include "tools/cli/report.h"
#include "tools/cli/terminal.h"

namespace ingot::cli {
namespace {

struct DiffOptions {
  Options before;
  Options after;
  std::string format = "text";
  std::string output = "-";
  std::string color;
};

std::string report(const Model& before, const Model& after, const std::vector<Change>& changes,
                   const DiffOptions& options) {
  if (options.format == "html") {
    const auto nameOf = [](const Model& model) {
      return std::filesystem::path(model.name).filename().string();
    };
    return printPage(after.graph,
                     {.title = fmt::format("{} → {}", nameOf(before), nameOf(after)), .changes = &changes})
        .html;
  }
  if (options.format == "json") {
    std::vector<std::string> items;
    for (const Change& change : changes) items.push_back(jsonOf(change));
    return jsonObjectBlock({{"changes", jsonArrayBlock(items)}}) + "\n";
  }
  std::string text;
  for (const Change& change : changes) text += printChange(change);
  return wantsColor(options.color, options.output == "-" ? STDOUT_FILENO : -1) ? colorDiff(text) : text;
}

void diffCommand(const DiffOptions& options) {
  if (options.before.file == "-" && options.after.file == "-")
    throw UsageError("only one graph can come from standard input");
  try {
    const Model before = openModel(InputFile::open(options.before.file), options.before);
    const Model after = openModel(InputFile::open(options.after.file), options.after);
    const std::vector<Change> changes = findChanges(before.graph, after.graph);
    writeFile(options.output, report(before, after, changes, options));
    if (!changes.empty()) throw Differs();
  } catch (const Error& error) {
    // As for diff(1), the status 1 means only that the graphs differ.
    throw UsageError(error.what());
  }
}

}  // namespace

void declareDiff(Subcommand& command) {
  command.describe("Show what differs between two graphs, by structure and not by node name",
                   {"ingot diff model.pt2 optimized.pt2",
                    "ingot diff compile.log compile.log --graph-a 1 --graph-b 2 --format html -o diff.html"});
  auto& options = command.keep<DiffOptions>();
  command.addArgument("A", options.before.file, "A .pt2 file, graph text or graph JSON", /*required=*/true);
  command.addArgument("B", options.after.file, "The graph to compare it with", /*required=*/true);
  command.addChoice("--format", {"text", "json", "html"}, options.format,
                    "The form to print (default: text)");
  command.addText("-o,--output", "OUT", options.output, "Where to write (default: -)");
  command.addInteger("--graph-a", options.before.graph, 1, 1'000'000,
                     "Which of the graphs in the log A to read, from 1");
  command.addInteger("--graph-b", options.after.graph, 1, 1'000'000, "The same for B");
  addColor(command, options.color);
  command.onRun([&options] { diffCommand(options); });
}

}  // namespace ingot::cli
