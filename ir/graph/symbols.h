// The size symbols that annotations, nodes and graphs mention.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "ir/graph/graph.h"

namespace ingot {

using SymbolNames = std::set<std::string>;

/// The symbol that `size` is, or null if it is anything else.
const Atom* asSymbol(const Sym& size);
/// The symbol in `a * symbol + b`, which such a size determines; null if the size has another form.
const Atom* determinedSymbol(const Sym& size);

/// Whether PyTorch gives this name to values that depend on data rather than on the inputs' sizes.
bool isDataDependentSymbol(std::string_view name);

SymbolNames symbolsOf(const Sym& value);
/// In its nodes, guards and subgraphs.
SymbolNames symbolsOf(const Graph& graph);
/// Strides are left out: compiled code never reads them.
void addSymbols(const Annotation& annotation, SymbolNames& names);
void addSymbols(const Node& node, SymbolNames& names);

/// Visits each size and integer of `recorded` with the one at its place in `actual`, where there is one.
void forEachSizePair(const Annotation& recorded, const Annotation& actual,
                     const std::function<void(const Sym& recorded, const Sym& actual)>& visit);
Annotation mapSizes(Annotation annotation, const std::function<Sym(const Sym&)>& replace);

}  // namespace ingot
