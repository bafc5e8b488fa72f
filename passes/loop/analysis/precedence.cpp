#include "passes/loop/analysis/precedence.h"

#include <algorithm>

#include "passes/loop/analysis/checks.h"

namespace ingot::loop {

size_t Precedence::firstSlotFor(std::span<const Nest> nests) const {
  size_t slot = 0;
  for (const Nest& nest : nests) {
    for (const Expr& load : nest.reads()) slot = std::max(slot, afterWrites_[load->buffer]);
    for (const Store& store : nest.stores) {
      const BufferId id = store.target->buffer;
      slot = std::max({slot, afterReads_[id], program_.buffers[id].hasDisjointParts ? 0 : afterWrites_[id]});
    }
    if (writesLastingBuffer(nest, program_)) slot = std::max(slot, afterChecks_);
  }
  return slot;
}

void Precedence::place(std::span<const Nest> nests, size_t slot) {
  const auto raise = [&](size_t& after) { after = std::max(after, slot + 1); };
  for (const Nest& nest : nests) {
    for (const Expr& load : nest.reads()) raise(afterReads_[load->buffer]);
    for (const Store& store : nest.stores) raise(afterWrites_[store.target->buffer]);
    if (mayFail(nest)) raise(afterChecks_);
  }
}

}  // namespace ingot::loop
