// Reads what `torch.export.save` writes. Nothing in the file is executed.
#pragma once

#include <variant>

#include "compiler/files/input_file.h"
#include "ir/graph/graph.h"

namespace ingot {

/// Parameters, buffers and constants that the graph uses become attributes, and only user inputs stay
/// placeholders. Without `readWeights` the attributes have no data.
Graph readPt2(const InputFile& file, bool readWeights = true);

/// A dense tensor, or why there is none.
using LentWeight = std::variant<Tensor, std::string>;

/// Reads a program that is still in memory: `json` is what the file's models/model.json would hold, and the
/// graph shares `weights`. A tensor's metadata may also give a "subclass" and its "detail".
Graph readExportedProgram(std::string_view json, const std::map<std::string, LentWeight>& weights);

}  // namespace ingot
