// Reads what `torch.export.save` writes. Nothing in the file is executed.
#pragma once

#include "compiler/files/input_file.h"
#include "ir/graph.h"

namespace ingot {

/// Parameters, buffers and constants that the graph uses become attributes, and only user inputs stay
/// placeholders. Without `readWeights` the attributes have no data.
Graph readPt2(const InputFile& file, bool readWeights = true);

}  // namespace ingot
