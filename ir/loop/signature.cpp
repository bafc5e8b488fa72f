#include "ir/loop/signature.h"

#include <algorithm>

namespace ingot::loop {
namespace {

template <typename T>
int positionIn(std::vector<T>& list, const T& item) {
  const auto position = std::ranges::find(list, item) - list.begin();
  if (position == std::ssize(list)) list.push_back(item);
  return static_cast<int>(position);
}

void collectSymbols(const Sym& value, Shape& symbols) {
  forEachLeaf(value, [&](const Sym& leaf) {
    if (leaf.asAtom()->kind == Atom::Kind::Symbol) positionIn(symbols, leaf);
  });
}

// NOLINTNEXTLINE(misc-no-recursion): the extent of an index holds only symbols.
void collectRanges(const Sym& value, std::vector<Range>& ranges) {
  forEachLeaf(value, [&](const Sym& leaf) {
    ranges.push_back(leaf.asAtom()->range);
    if (leaf.asAtom()->kind == Atom::Kind::Index) collectRanges(leaf.extent(), ranges);
  });
}

}  // namespace

Signature signatureOf(Kernel kernel) {
  Signature signature;
  for (Nest& nest : kernel.nests) {
    for (const Sym& axis : nest.axes) collectSymbols(axis.extent(), signature.symbols);
    for (const Sym& axis : nest.serialAxes) collectSymbols(axis.extent(), signature.symbols);
    nest.transform([&](const Expr& expr) {
      collectSymbols(expr->integer, signature.symbols);
      for (const Sym& index : expr->indices) collectSymbols(index, signature.symbols);
      if (!expr.isLoad() && expr->fault < 0) return expr;
      ExprNode node = *expr;
      if (expr.isLoad()) node.buffer = positionIn(signature.buffers, node.buffer);
      if (node.fault >= 0) node.fault = positionIn(signature.faults, node.fault);
      return Expr::exactly(std::move(node));
    });
  }
  for (auto& local : kernel.locals) local.first = positionIn(signature.buffers, local.first);
  signature.kernel = std::move(kernel);
  return signature;
}

Identity::Identity(const Signature& signature) : kernel(signature.kernel) {
  for (Nest& nest : kernel.nests) {
    nest.from = {};
    nest.isPrechecked = false;
    for (const Sym& axis : nest.axes) collectRanges(axis, ranges);
    for (const Sym& axis : nest.serialAxes) collectRanges(axis, ranges);
    forEachNode(nest.expressions(), [&](const Expr& expr) {
      collectRanges(expr->integer, ranges);
      for (const Sym& index : expr->indices) collectRanges(index, ranges);
    });
  }
}

size_t IdentityHash::operator()(const Identity& identity) const {
  uint64_t hash = 0;
  for (const Nest& nest : identity.kernel.nests) {
    for (const Sym& axis : nest.axes) hash = combineHash(hash, axis.hash());
    for (const Sym& axis : nest.serialAxes) hash = combineHash(hash, axis.hash());
    for (const Expr& expr : nest.expressions()) hash = combineHash(hash, expr->hash);
  }
  return hash;
}

}  // namespace ingot::loop
