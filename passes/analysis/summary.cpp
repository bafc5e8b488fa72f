// Recursion is safe because readers bound the depth of annotations and subgraphs.
#include "passes/analysis/summary.h"

#include <set>
#include <unordered_map>

#include "ir/loop/program.h"
#include "ir/replay/expansion.h"

namespace ingot {
namespace {

Sym bytesOf(const Annotation& annotation) {
  Sym bytes = annotation.kind == Annotation::Kind::Tensor
                  ? annotation.tensor.numel() * byteSize(annotation.tensor.dtype)
                  : 0;
  for (const Annotation& item : annotation.items) bytes += bytesOf(item);
  return bytes;
}

Sym peakBytesOf(const Graph& graph) {
  std::unordered_map<const Node*, const Node*> owners;
  std::unordered_map<const Node*, const Node*> lastUses;
  for (const auto& node : graph.nodes()) {
    const auto expansion = expand(*node);
    const Node* owner =
        expansion && !expansion->aliased.empty() ? owners.at(expansion->aliased.front()) : node.get();
    owners[node.get()] = owner;
    lastUses[owner] = node.get();
    node->forEachInput([&](const Node* input) { lastUses[owners.at(input)] = node.get(); });
  }
  std::unordered_map<const Node*, Sym> freed;
  Sym live;
  Sym peak;
  for (const auto& node : graph.nodes()) {
    if (owners[node.get()] == node.get() && node->kind != Node::Kind::GetAttr) {
      const Sym bytes = bytesOf(node->annotation);
      live += bytes;
      if (node->kind == Node::Kind::CallFunction) freed[lastUses[node.get()]] += bytes;
    }
    // The exact maximum of many symbolic sums would be unreadable, so plausible sizes choose one.
    if (loop::estimate(live) > loop::estimate(peak)) peak = live;
    live = live - freed[node.get()];
  }
  return peak;
}

size_t callsOf(const Graph& graph) {
  size_t calls = 0;
  for (const auto& node : graph.nodes()) calls += node->kind == Node::Kind::CallFunction ? 1 : 0;
  for (const auto& [name, subgraph] : graph.subgraphs) calls += callsOf(*subgraph);
  return calls;
}

}  // namespace

GraphSummary summarize(const Graph& graph) {
  GraphSummary summary{.calls = callsOf(graph), .cost = costOf(graph), .peakBytes = peakBytesOf(graph)};
  std::set<std::pair<const Storage*, std::string>> counted;
  for (const auto& [name, attribute] : graph.attributes) {
    const Tensor& tensor = attribute.tensor;
    if (counted.emplace(tensor.storage().get(), tensor.meta().offset.str()).second)
      summary.weightBytes += tensor.numel() * byteSize(tensor.dtype());
  }
  return summary;
}

}  // namespace ingot
