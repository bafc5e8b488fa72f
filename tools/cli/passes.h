// Naming and running passes, for `opt` and `print`.
#pragma once

#include <string>
#include <vector>

#include "compiler/rules/user_rule.h"
#include "passes/pipeline/graph_pipeline.h"
#include "tools/cli/model.h"

namespace ingot::cli {

using Passes = std::vector<const GraphPass*>;

std::string passList();
/// Throws UsageError, with a suggestion, for an unknown name.
const GraphPass* passNamed(const std::string& name);
/// "default" stands for the default pipeline, and "none" for nothing.
Passes passesNamed(const std::vector<std::string>& names);
/// Calls that Ingot refuses pass through.
Graph runPass(const GraphPass& pass, const Model& model);

std::vector<UserRule> readRuleFiles(const std::vector<std::string>& paths);
Graph runRules(const std::vector<UserRule>& rules, const Model& model, std::vector<size_t>& counts);
void warnOfUnusedRules(const std::vector<UserRule>& rules, const std::vector<size_t>& counts);

}  // namespace ingot::cli
