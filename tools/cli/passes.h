// Naming and running passes, for `opt` and `print`.
#pragma once

#include <string>
#include <vector>

#include "passes/pipeline/graph_pipeline.h"
#include "tools/cli/model.h"

namespace ingot::cli {

using Passes = std::vector<const GraphPass*>;

std::string passList();
/// Throws UsageError, with a suggestion, for an unknown name.
const GraphPass* passNamed(const std::string& name);
/// "default" stands for the default pipeline, and "none" for nothing.
Passes passesNamed(const std::vector<std::string>& names);
Graph runPass(const GraphPass& pass, const Model& model);

}  // namespace ingot::cli
