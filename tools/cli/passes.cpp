#include "tools/cli/passes.h"

#include <fmt/ranges.h>

#include "ir/replay/verifier.h"
#include "ir/support/error_context.h"
#include "ir/support/suggestion.h"
#include "passes/aten/pass_through.h"
#include "passes/aten/passes.h"
#include "tools/cli/command_line.h"
#include "tools/cli/pytorch.h"
#include "tools/cli/report.h"

namespace ingot::cli {
namespace {

bool returnsFloat(const Graph& graph) {
  bool found = false;
  graph.output().forEachInput(
      [&](const Node* result) { found = found || result->annotation.kind == Annotation::Kind::Float; });
  return found;
}

Graph passingThrough(const Model& model, const std::function<Graph(const Graph&)>& change) {
  return withContext(model.name, [&] {
    std::vector<std::string> hidden;
    if (returnsFloat(model.graph))
      return aten::restoreHiddenCalls(change(aten::hideRefusedCalls(model.graph, hidden)));
    try {
      return change(model.graph);
    } catch (const Error& error) {
      const Graph graph = aten::hideRefusedCalls(model.graph, hidden);
      if (hidden.empty()) throw;
      Graph result = aten::restoreHiddenCalls(change(graph));
      const std::string_view reason = error.what();
      if (!std::exchange(model.wasWarned, true))
        warn(fmt::format(
            "{}: Ingot cannot follow {} of the calls, and leaves them as they are. The first is {}",
            model.name, hidden.size(), reason.substr(0, reason.find('\n'))));
      return result;
    }
  });
}

}  // namespace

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
  Graph result = passingThrough(model, pass.run);
  try {
    verifyStructure(result);
  } catch (const Error& error) {
    bug("the pass {} broke the graph: {}", pass.name, error.what());
  }
  return result;
}

std::vector<UserRule> readRuleFiles(const std::vector<std::string>& paths) {
  std::vector<UserRule> rules;
  for (const std::string& path : paths) {
    const InputFile file = InputFile::open(path);
    std::ranges::move(
        readRules(path.ends_with(".py") ? InputFile::fromText(path, askPyTorch("rules", {path})) : file),
        std::back_inserter(rules));
  }
  return rules;
}

Graph runRules(const std::vector<UserRule>& rules, const Model& model, std::vector<size_t>& counts) {
  return passingThrough(model, [&](const Graph& graph) { return applyUserRules(graph, rules, counts); });
}

void warnOfUnusedRules(const std::vector<UserRule>& rules, const std::vector<size_t>& counts) {
  for (size_t i = 0; i < rules.size(); ++i) {
    if (counts[i] == 0)
      warn(rules[i].name + " matches nothing; `ingot print` shows the calls as the model has them");
  }
}

}  // namespace ingot::cli
