// What the text and JSON forms of a graph have in common (docs/formats.md).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace ingot {

inline constexpr int64_t kGraphFormatVersion = 1;
inline constexpr int kMaxSubgraphDepth = 32;

/// A graph as read from text or JSON. Its attributes have no data yet, though tied ones share a storage.
struct StoredGraph {
  Graph graph;
  /// The safetensors file beside the graph's own; empty if it names none.
  std::string weightsFile;
};

/// Throws Error for a version that this build cannot read.
void checkGraphFormatVersion(int64_t version);

/// `out` for one result, and otherwise `out.0`, `out.1` and so on.
std::vector<OutputSpec> positionalOutputs(size_t count);

/// The size symbols that the graph and its subgraphs mention, with their ranges.
std::map<std::string, Range> sizeSymbols(const Graph& graph);

/// The names of the attributes, grouped by storage. Groups and their members are in the order of the names.
std::vector<std::vector<std::string>> attributesByStorage(const Graph& graph);

/// For each attribute that shares its storage with an earlier one, the first of its group.
std::map<std::string, std::string> tiedAttributes(const Graph& graph);

/// Adds an attribute without data. `tiedTo` is empty or names an attribute whose storage it shares.
void declareAttribute(Graph& graph, const std::string& name, Attribute::Kind kind, TensorMeta meta,
                      const std::string& tiedTo);

}  // namespace ingot
