#include "compiler/model/model_file.h"

#include <unistd.h>

#include "compiler/files/file_kind.h"
#include "compiler/files/limits.h"
#include "compiler/files/protected_inputs.h"
#include "compiler/files/safetensors.h"
#include "compiler/model/weights.h"
#include "compiler/pt2/read/pt2.h"
#include "compiler/pt2/read/pt2_archive.h"
#include "ir/formats/json/graph_json.h"
#include "ir/formats/text/parser.h"
#include "ir/formats/text/printer.h"
#include "ir/support/error_context.h"

namespace ingot {
namespace {

size_t fileNameStart(const std::string& path) { return path.rfind('/') + 1; }

StoredGraph readGraph(const InputFile& file, bool readWeights) {
  const FileKind kind = withContext(file.name(), [&] { return identify(file); });
  if (kind == FileKind::Text) return parseText(file.text(), file.name());
  return withContext(file.name(), [&]() -> StoredGraph {
    if (kind == FileKind::Json) return parseJson(file.text());
    if (kind == FileKind::Pt2) return {.graph = readPt2(file, readWeights)};
    refuseFile(kind, "a model (a .pt2 from torch.export.save, graph text or graph JSON)");
  });
}

void checkRanks(const Annotation& annotation, const std::string& name) {
  limits::check(annotation.tensor.sizes.size(), limits::kRank, name, "dimensions");
  for (const Annotation& item : annotation.items) checkRanks(item, name);
}

void checkRanks(const Graph& graph) {
  for (const auto& node : graph.nodes()) checkRanks(node->annotation, node->name);
  for (const auto& [name, subgraph] : graph.subgraphs) checkRanks(*subgraph);
}

std::string weightsPathOf(const StoredGraph& stored, const std::string& graphPath) {
  return graphPath.substr(0, fileNameStart(graphPath)) + stored.weightsFile;
}

void readWeightsFile(StoredGraph& stored, const std::string& graphPath) {
  // A graph from elsewhere must not be able to read files of its choosing.
  if (stored.weightsFile.find_first_of(std::string_view("/\0", 2)) != std::string::npos ||
      stored.weightsFile == "-") {
    fail("{}: the weights must be a file beside the graph, not {}", graphPath, stored.weightsFile);
  }
  const std::string path = weightsPathOf(stored, graphPath);
  if (::access(path.c_str(), F_OK) != 0) {
    attachWeights(stored.graph, {}, fmt::format("the weights file {} does not exist", path));
    return;
  }
  const NamedTensors entries = readTensors(InputFile::open(path));
  withContext(path,
              [&] { attachWeights(stored.graph, entries, fmt::format("{} has no entry for it", path)); });
}

}  // namespace

StoredGraph loadModel(const InputFile& file, WeightPolicy weights) {
  StoredGraph stored = readGraph(file, weights != WeightPolicy::Skip);
  withContext(file.name(), [&] { checkRanks(stored.graph); });
  ProtectedInputs::add(weightsPathOf(stored, file.name()));
  if (weights != WeightPolicy::Skip && !stored.weightsFile.empty()) readWeightsFile(stored, file.name());
  if (weights == WeightPolicy::LoadOrInvent) inventMissingWeights(stored.graph);
  return stored;
}

ModelNotes ModelNotes::of(const InputFile& file) {
  if (identify(file) != FileKind::Pt2) return {};
  return withContext(file.name(), [&] {
    const pt2::Archive archive(file, /*readWeights=*/false);
    ModelNotes notes{archive.program().stringOr("torch_version"), archive.extraFiles()};
    std::erase_if(notes.metadata,
                  [](const auto& note) { return note.second.find('\0') != std::string::npos; });
    return notes;
  });
}

std::string printGraph(const Graph& graph, GraphFormat format, std::string_view weightsFile, bool verbose) {
  return format == GraphFormat::Json ? printJson(graph, weightsFile) : printText(graph, weightsFile, verbose);
}

bool saveModel(const Graph& graph, const std::string& path, GraphFormat format) {
  const NamedTensors weights = collectWeights(graph);
  OutputFile file(path);
  if (weights.empty() || !file.isRegular()) {
    file.write(printGraph(graph, format));
    file.commit();
    return weights.empty();
  }
  const std::string weightsPath = path + ".safetensors";
  OutputFile weightsFile(weightsPath);
  writeSafetensors(weightsFile, weights);
  file.write(printGraph(graph, format, weightsPath.substr(fileNameStart(weightsPath))));
  weightsFile.commit();
  file.commit();
  return true;
}

}  // namespace ingot
