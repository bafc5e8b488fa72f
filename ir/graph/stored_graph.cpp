#include "ir/graph/stored_graph.h"

#include <algorithm>
#include <unordered_map>

#include "ir/support/error.h"

// Recursion is safe because readers bound the depth of annotations and subgraphs.
namespace ingot {
namespace {

using Symbols = std::map<std::string, Range>;

void collect(const Sym& value, Symbols& symbols) {
  if (value.isConstant()) return;
  forEachLeaf(value,
              [&](const Sym& leaf) { symbols.try_emplace(leaf.asAtom()->name, leaf.asAtom()->range); });
}

void collect(const Annotation& annotation, Symbols& symbols) {
  for (const Sym& size : annotation.tensor.sizes) collect(size, symbols);
  for (const Sym& stride : annotation.tensor.strides) collect(stride, symbols);
  collect(annotation.tensor.offset, symbols);
  collect(annotation.scalar, symbols);
  for (const Annotation& item : annotation.items) collect(item, symbols);
}

void collect(const Arg& arg, Symbols& symbols) {
  arg.forEachLeaf([&](const Arg& leaf) {
    if (const Sym* value = leaf.getIf<Sym>()) collect(*value, symbols);
  });
}

void collect(const Graph& graph, Symbols& symbols) {
  for (const auto& node : graph.nodes()) {
    collect(node->annotation, symbols);
    for (const Arg& arg : node->args) collect(arg, symbols);
    for (const Keyword& keyword : node->keywords) collect(keyword.value, symbols);
  }
  for (const Guard& guard : graph.guards) collect(guard.condition, symbols);
  for (const auto& [name, subgraph] : graph.subgraphs) collect(*subgraph, symbols);
}

}  // namespace

void checkGraphFormatVersion(int64_t version) {
  if (version == kGraphFormatVersion) return;
  fail("the graph is in format version {}, but this Ingot reads version {}{}", version, kGraphFormatVersion,
       version > kGraphFormatVersion ? "; upgrade Ingot" : "");
}

std::vector<OutputSpec> positionalOutputs(size_t count) {
  std::vector<OutputSpec> outputs(count);
  for (size_t i = 0; i < count; ++i) outputs[i].name = count == 1 ? "out" : fmt::format("out.{}", i);
  return outputs;
}

Symbols sizeSymbols(const Graph& graph) {
  Symbols symbols;
  collect(graph, symbols);
  return symbols;
}

std::vector<std::vector<std::string>> attributesByStorage(const Graph& graph) {
  std::vector<std::vector<std::string>> groups;
  std::unordered_map<const Storage*, size_t> groupOf;
  for (const auto& [name, attribute] : graph.attributes) {
    const auto [found, isNew] = groupOf.try_emplace(attribute.tensor.storage().get(), groups.size());
    if (isNew) groups.emplace_back();
    groups[found->second].push_back(name);
  }
  return groups;
}

std::map<std::string, std::string> tiedAttributes(const Graph& graph) {
  std::map<std::string, std::string> tied;
  for (const std::vector<std::string>& group : attributesByStorage(graph)) {
    for (size_t i = 1; i < group.size(); ++i) tied[group[i]] = group[0];
  }
  return tied;
}

void declareAttribute(Graph& graph, const std::string& name, Attribute::Kind kind, TensorMeta meta,
                      const std::string& tiedTo) {
  if (graph.attributes.contains(name)) fail("the attribute {} is declared twice", name);
  const auto isNatural = [](const Sym& value) { return value.isConstant() && value.value() >= 0; };
  if (!std::ranges::all_of(meta.sizes, isNatural) || !std::ranges::all_of(meta.strides, isNatural) ||
      !isNatural(meta.offset)) {
    fail("the attribute {} must have fixed sizes and strides that are not negative, but is {}", name,
         meta.str());
  }
  std::shared_ptr<Storage> storage;
  if (!tiedTo.empty()) {
    const auto partner = graph.attributes.find(tiedTo);
    if (partner == graph.attributes.end())
      fail("{} is tied to {}, which is not declared before it", name, tiedTo);
    storage = partner->second.tensor.storage();
  }
  graph.attributes[name] = {.kind = kind,
                            .tensor = Tensor::withoutData(std::move(meta), std::move(storage)),
                            .whyMissing =
                                "the graph names no weights file; `ingot opt MODEL -o FILE` saves a graph "
                                "with its weights, and --random-weights makes them up"};
}

}  // namespace ingot
