#include "tools/cli/passes.h"

#include <fmt/ranges.h>

#include "ir/replay/verifier.h"
#include "ir/support/error_context.h"
#include "ir/support/suggestion.h"
#include "passes/aten/passes.h"
#include "tools/cli/command_line.h"
#include "tools/cli/report.h"

namespace ingot::cli {

std::string passList() {
  Table rows;
  const auto add = [&](std::string heading, std::span<const GraphPass> passes) {
    rows.insert(rows.end(), {{}, {std::move(heading)}});
    for (const GraphPass& pass : passes)
      rows.push_back({fmt::format("  {}", pass.name), std::string(pass.summary)});
  };
  add("On ATen calls:", aten::passes());
  add("The compiler's, most of which work on primitives:", graphPasses());
  return fmt::format("Default: {}\n{}", fmt::join(aten::defaultPipeline(), ","), formatTable(rows));
}

const GraphPass* passNamed(const std::string& name) {
  std::vector<std::string> known;
  for (const std::span<const GraphPass> passes : {aten::passes(), graphPasses()}) {
    for (const GraphPass& pass : passes) {
      if (pass.name == name) return &pass;
      known.emplace_back(pass.name);
    }
  }
  throw UsageError(fmt::format("there is no pass named '{}'{}\n`ingot opt --list-passes` lists them.", name,
                               didYouMean(name, known)));
}

Passes passesNamed(const std::vector<std::string>& names) {
  Passes passes;
  for (const std::string& name : names) {
    if (name == "default") {
      for (const std::string_view each : aten::defaultPipeline())
        passes.push_back(passNamed(std::string(each)));
    } else if (name != "none" && !name.empty()) {
      passes.push_back(passNamed(name));
    }
  }
  return passes;
}

Graph runPass(const GraphPass& pass, const Model& model) {
  Graph result = withContext(model.name, [&] { return pass.run(model.graph); });
  try {
    verifyStructure(result);
  } catch (const Error& error) {
    bug("the pass {} broke the graph: {}", pass.name, error.what());
  }
  return result;
}

}  // namespace ingot::cli
