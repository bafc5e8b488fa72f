#include "ir/kernels/loop_nest.h"

#include <algorithm>
#include <cstdlib>

#include "ir/primitives/shape_rules.h"
#include "ir/support/interruption.h"

namespace ingot::kernels {
namespace {

Loop loopOver(std::span<const Tensor> tensors, int64_t dim) {
  Loop loop{.size = tensors[0].sizes()[dim].value()};
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorMeta& meta = tensors[i].meta();
    const int64_t own = dim - (tensors[0].rank() - meta.rank());
    if (own >= 0 && meta.sizes[own] != 1) loop.steps[i] = meta.strides[own].value() * byteSize(meta.dtype);
  }
  return loop;
}

bool continues(const Loop& outer, const Loop& inner) {
  return std::ranges::equal(outer.steps, inner.steps,
                            [&](int64_t a, int64_t b) { return a == b * inner.size; });
}

}  // namespace

LoopNest::LoopNest(std::span<const Tensor> tensors)
    : empty_(tensors[0].numel() == 0), ordered_(mayOverlapItself(tensors[0].meta())) {
  for (size_t i = 0; i < tensors.size(); ++i) start_[i] = tensors[i].rawData();
  Dims order = strideOrder(tensors[0].meta());
  if (ordered_) std::ranges::sort(order);
  for (const int64_t dim : order) {
    Loop loop = loopOver(tensors, dim);
    if (loop.size == 1) continue;
    if (!loops_.empty() && continues(loops_.back(), loop)) {
      loop.size *= loops_.back().size;
      loops_.pop_back();
    }
    loops_.push_back(loop);
  }
}

Loop LoopNest::takeInnermost() {
  if (loops_.empty()) return {};
  const Loop loop = loops_.back();
  loops_.pop_back();
  return loop;
}

Loop LoopNest::takeFinestFor(size_t operand) {
  if (loops_.empty() || ordered_) return {};
  const auto finest =
      std::ranges::min_element(loops_, {}, [&](const Loop& loop) { return std::abs(loop.steps[operand]); });
  const Loop loop = *finest;
  loops_.erase(finest);
  return loop;
}

void LoopNest::run(const std::function<void(const Pointers&)>& body) const {
  if (empty_) return;
  Pointers at = start_;
  const auto advance = [&](const Loop& loop, int64_t count) {
    for (size_t i = 0; i < kMaxOperands; ++i) at[i] += loop.steps[i] * count;
  };
  Dims counters(loops_.size());
  constexpr uint32_t kRunsBetweenPolls = 256;
  for (uint32_t runs = 0;; ++runs) {
    if (runs % kRunsBetweenPolls == 0) pollInterruption();
    body(at);
    size_t level = loops_.size();
    for (; level > 0 && counters[level - 1] + 1 == loops_[level - 1].size; --level) {
      advance(loops_[level - 1], -counters[level - 1]);
      counters[level - 1] = 0;
    }
    if (level == 0) return;
    ++counters[level - 1];
    advance(loops_[level - 1], 1);
  }
}

}  // namespace ingot::kernels
