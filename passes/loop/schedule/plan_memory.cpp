// The arena is a row of slots, each holding one live buffer at a time. Unlike free placement, that keeps
// offsets simple when sizes are symbolic.
#include <map>

#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

class Slots {
 public:
  size_t take(const Sym& bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return sizes_.size() - 1;
    }
    // The smallest that fits, or else the largest. Of equals, the last released is likeliest to be in cache.
    auto chosen = free_.lower_bound(estimate(bytes));
    chosen = std::prev(chosen == free_.end() ? chosen : free_.upper_bound(chosen->first));
    const size_t slot = chosen->second;
    free_.erase(chosen);
    sizes_[slot] = max(sizes_[slot], bytes);
    return slot;
  }

  void release(size_t slot) { free_.emplace(estimate(sizes_[slot]), slot); }
  const Shape& sizes() const { return sizes_; }

 private:
  Shape sizes_;
  std::multimap<int64_t, size_t> free_;
};

}  // namespace

MemoryPlan planMemory(const Program& program, int64_t alignment) {
  std::vector<std::vector<BufferId>> used(program.kernels.size());
  std::vector<size_t> lastUse(program.buffers.size());
  for (size_t step = 0; step < program.kernels.size(); ++step) {
    for (const Nest& nest : program.kernels[step].nests) {
      for (const Expr& access : loadsOf(nest.expressions())) {
        if (program.buffers[access->buffer].role != Buffer::Role::Temporary) continue;
        used[step].push_back(access->buffer);
        lastUse[access->buffer] = step + 1;
      }
    }
  }

  Slots slots;
  std::map<BufferId, size_t> slotOf;
  for (size_t step = 0; step < used.size(); ++step) {
    for (const BufferId id : used[step]) {
      const Buffer& buffer = program.buffers[id];
      if (!slotOf.contains(id)) slotOf[id] = slots.take(buffer.span() * byteSize(buffer.dtype));
    }
    for (const BufferId id : used[step]) {
      if (lastUse[id] != step + 1) continue;
      slots.release(slotOf[id]);
      lastUse[id] = 0;
    }
  }

  MemoryPlan plan{.offsets = std::vector<Sym>(program.buffers.size())};
  Shape starts;
  for (const Sym& size : slots.sizes()) {
    starts.push_back(plan.arenaBytes);
    plan.arenaBytes += ceilDiv(size, alignment) * alignment;
  }
  for (const auto& [id, slot] : slotOf) plan.offsets[id] = starts[slot];
  return plan;
}

}  // namespace ingot::loop
