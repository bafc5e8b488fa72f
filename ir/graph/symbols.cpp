#include "ir/graph/symbols.h"

#include "ir/support/identifier.h"

namespace ingot {
namespace {

void addSymbols(const Sym& value, SymbolNames& names) {
  if (!value.isConstant()) forEachLeaf(value, [&](const Sym& leaf) { names.insert(leaf.asAtom()->name); });
}

bool isInteger(const Annotation& annotation) {
  return annotation.kind == Annotation::Kind::Int || annotation.kind == Annotation::Kind::Bool;
}

}  // namespace

const Atom* asSymbol(const Sym& size) {
  const Atom* atom = size.asAtom();
  return atom != nullptr && atom->kind == Atom::Kind::Symbol ? atom : nullptr;
}

const Atom* determinedSymbol(const Sym& size) {
  if (size.terms().size() != 1 || size.terms()[0].factors.size() != 1) return nullptr;
  const Atom* atom = size.terms()[0].factors[0].get();
  return atom->kind == Atom::Kind::Symbol ? atom : nullptr;
}

bool isDataDependentSymbol(std::string_view name) { return python::isNumbered(name, "u"); }

SymbolNames symbolsOf(const Sym& value) {
  SymbolNames names;
  addSymbols(value, names);
  return names;
}

// Recursion is safe because readers bound the depth of annotations and subgraphs.
SymbolNames symbolsOf(const Graph& graph) {
  SymbolNames names;
  for (const auto& node : graph.nodes()) addSymbols(*node, names);
  for (const Guard& guard : graph.guards) addSymbols(guard.condition, names);
  for (const auto& [name, subgraph] : graph.subgraphs) names.merge(symbolsOf(*subgraph));
  return names;
}

void addSymbols(const Annotation& annotation, SymbolNames& names) {
  forEachSizePair(annotation, annotation, [&](const Sym& size, const Sym&) { addSymbols(size, names); });
}

void addSymbols(const Node& node, SymbolNames& names) {
  addSymbols(node.annotation, names);
  const auto visit = [&](const Arg& leaf) {
    if (const auto* size = leaf.getIf<Sym>()) addSymbols(*size, names);
  };
  for (const Arg& arg : node.args) arg.forEachLeaf(visit);
  for (const Keyword& keyword : node.keywords) keyword.value.forEachLeaf(visit);
}

void forEachSizePair(const Annotation& recorded, const Annotation& actual,
                     const std::function<void(const Sym& recorded, const Sym& actual)>& visit) {
  if (isInteger(recorded) && isInteger(actual)) visit(recorded.scalar, actual.scalar);
  if (recorded.tensor.rank() == actual.tensor.rank()) {
    for (int64_t dim = 0; dim < actual.tensor.rank(); ++dim)
      visit(recorded.tensor.sizes[dim], actual.tensor.sizes[dim]);
  }
  for (size_t i = 0; i < std::min(recorded.items.size(), actual.items.size()); ++i)
    forEachSizePair(recorded.items[i], actual.items[i], visit);
}

Annotation mapSizes(Annotation annotation, const std::function<Sym(const Sym&)>& replace) {
  for (Shape* sizes : {&annotation.tensor.sizes, &annotation.tensor.strides}) {
    for (Sym& size : *sizes) size = replace(size);
  }
  annotation.tensor.offset = replace(annotation.tensor.offset);
  annotation.scalar = replace(annotation.scalar);
  for (Annotation& item : annotation.items) item = mapSizes(std::move(item), replace);
  return annotation;
}

}  // namespace ingot
