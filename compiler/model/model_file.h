// Loading a model from any form that Ingot reads, and saving a graph with its weights.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/files/input_file.h"
#include "ir/graph/stored_graph.h"

namespace ingot {

enum class WeightPolicy : uint8_t {
  /// Attributes get no data.
  Skip,
  /// Attributes that the model lacks get none, and say why.
  Load,
  /// Those get seeded values.
  LoadOrInvent,
};

/// Reads a .pt2, graph text or graph JSON, as the content decides. Errors name the file.
StoredGraph loadModel(const InputFile& file, WeightPolicy weights = WeightPolicy::Load);

/// What a .pt2 says of itself beside its graph. Other files say nothing.
struct ModelNotes {
  static ModelNotes of(const InputFile& file);

  std::string torchVersion;
  /// The extra files that are text.
  std::map<std::string, std::string> metadata;
};

enum class GraphFormat : uint8_t { Text, Json };

/// JSON always holds the details of subclasses, and text only if `verbose`.
std::string printGraph(const Graph& graph, GraphFormat format, std::string_view weightsFile = {},
                       bool verbose = true);

/// Writes the weights to `path` + ".safetensors". False if there are weights, but `path` is a stream, beside
/// which no file can go.
bool saveModel(const Graph& graph, const std::string& path, GraphFormat format);

}  // namespace ingot
