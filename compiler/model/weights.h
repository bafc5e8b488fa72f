// The safetensors file that holds the weights of a graph stored as text or JSON (docs/formats.md).
#pragma once

#include <string>

#include "compiler/files/tensor_file.h"
#include "ir/graph/graph.h"

namespace ingot {

/// The entries for all attributes that have data, those of subgraphs included. Tied attributes share one.
NamedTensors collectWeights(const Graph& graph);

/// The reverse. Attributes without an entry get `whyMissing`, and an entry that does not fit throws Error.
void attachWeights(Graph& graph, const NamedTensors& entries, const std::string& whyMissing);

/// Gives seeded values to the attributes that have none.
void inventMissingWeights(Graph& graph);

}  // namespace ingot
