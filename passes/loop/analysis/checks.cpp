#include "passes/loop/analysis/checks.h"

#include <algorithm>

namespace ingot::loop {

std::vector<Expr> checksOf(const Nest& nest) {
  std::vector<Expr> checks;
  forEachNode(nest.expressions(), [&](const Expr& node) {
    if (node->fault >= 0) checks.push_back(node);
  });
  return checks;
}

std::set<size_t> findFallible(const Program& program) {
  std::set<size_t> positions;
  for (size_t position = 0; position < program.nests.size(); ++position) {
    const Nest& nest = program.nests[position];
    if (nest.is<HostCall>() || !checksOf(nest).empty()) positions.insert(position);
  }
  return positions;
}

bool mayFail(const Nest& nest) {
  return nest.is<HostCall>() || (!nest.isPrechecked && !checksOf(nest).empty());
}

bool outlivesCall(const Store& store, const Program& program) {
  const Buffer::Role role = program.buffers[store.target->buffer].role;
  return role == Buffer::Role::Input || role == Buffer::Role::State;
}

bool writesLastingBuffer(const Nest& nest, const Program& program) {
  return std::ranges::any_of(nest.stores, [&](const Store& store) { return outlivesCall(store, program); });
}

bool canCheckBefore(const Expr& check, size_t own, size_t position, const Uses& uses) {
  bool isKnown = true;
  // The last operand is the index or the divisor.
  forEachNode({&check->operands.back(), 1}, [&](const Expr& node) {
    if (node->kind == Expr::Kind::Reduced) isKnown = false;
    if (!node.isLoad()) return;
    const auto writer = uses.writers(node->buffer).lower_bound(position);
    if (writer != uses.writers(node->buffer).end() && *writer < own) isKnown = false;
  });
  return isKnown;
}

bool mayFailUnforeseen(const Nest& nest, size_t own, size_t position, const Uses& uses) {
  return nest.is<HostCall>() || std::ranges::any_of(checksOf(nest), [&](const Expr& check) {
           return !canCheckBefore(check, own, position, uses);
         });
}

bool mustFollowChecks(const Kernel& kernel, const Nest& nest, const Program& program) {
  return writesLastingBuffer(nest, program) && std::ranges::any_of(kernel.nests, mayFail);
}

}  // namespace ingot::loop
