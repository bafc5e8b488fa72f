#include "compiler/driver/provenance.h"

#include <fmt/ranges.h>

#include <set>

#include "ir/formats/digest.h"
#include "ir/support/error.h"
#include "ir/support/hasher.h"
#include "passes/normalize/attribute_roles.h"

namespace ingot {
namespace {

constexpr size_t kMostMetadataBytes = size_t{1} << 27U;

// NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs.
Graph withoutSourceLines(Graph graph) {
  for (const auto& node : graph.nodes()) node->source = {};
  for (auto& [name, subgraph] : graph.subgraphs)
    subgraph = std::make_shared<Graph>(withoutSourceLines(subgraph->clone()));
  return graph;
}

std::string sourceDigest(std::span<const EntryGraph> entries, const CompileOptions& options) {
  Hasher hasher;
  for (const EntryGraph& entry : entries) {
    hasher.addField(entry.name);
    hasher.addField(digest(withoutSourceLines(options.externalWeights ? withExternalWeights(*entry.graph)
                                                                      : entry.graph->clone())));
  }
  return hasher.finish();
}

/// As the command takes them.
std::string spelled(const CompileOptions& options) {
  std::vector<std::string> flags;
  if (options.device == DeviceKind::Cuda) flags.emplace_back("--target cuda");
  if (!options.cpus.empty()) flags.push_back(fmt::format("--cpu {}", fmt::join(options.cpus, ",")));
  if (!options.architectures.empty())
    flags.push_back(fmt::format("--arch {}", fmt::join(options.architectures, ",")));
  if (options.allowsTf32) flags.emplace_back("--tf32");
  if (options.externalWeights) flags.emplace_back("--external-weights");
  if (options.precision == loop::Precision::Bf16) flags.emplace_back("--precision bf16");
  if (options.quantization != loop::Quantization::None)
    flags.emplace_back(options.quantization == loop::Quantization::Int8 ? "--quantize int8"
                                                                        : "--quantize int4");
  if (!options.samples.empty())
    flags.push_back(fmt::format("--calibrate ({} samples)", options.samples.size()));
  if (options.tunes) flags.emplace_back("--tune");
  return fmt::to_string(fmt::join(flags, " "));
}

}  // namespace

void checkMetadata(const CompileOptions& options) {
  size_t bytes = 0;
  for (const auto& [key, value] : options.metadata) {
    if (key.empty()) fail("a key of the metadata is empty");
    if (key.find('\0') != std::string::npos || value.find('\0') != std::string::npos)
      fail("the metadata {:?} has a NUL character; encode binary data as text", key);
    bytes += key.size() + value.size();
  }
  if (bytes > kMostMetadataBytes)
    fail("the metadata has {} bytes, but may have at most {}", bytes, kMostMetadataBytes);
}

std::map<std::string, std::string> provenanceOf(std::span<const EntryGraph> entries,
                                                const CompileOptions& options) {
  std::map<std::string, std::string> notes = {{"source_digest", sourceDigest(entries, options)},
                                              {"options", spelled(options)}};
  std::set<std::string> versions;
  for (const EntryGraph& entry : entries) {
    if (!entry.torchVersion.empty()) versions.insert(entry.torchVersion);
  }
  if (!versions.empty()) notes["torch_version"] = fmt::to_string(fmt::join(versions, ", "));
  return notes;
}

}  // namespace ingot
