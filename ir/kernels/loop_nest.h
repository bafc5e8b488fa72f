// Walking several strided tensors in step.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "ir/tensor/tensor.h"

namespace ingot::kernels {

inline constexpr size_t kMaxOperands = 4;
using Pointers = std::array<std::byte*, kMaxOperands>;

struct Loop {
  int64_t size = 1;
  /// In bytes, for each operand.
  std::array<int64_t, kMaxOperands> steps{};
};

/// As few loops as visit every element of the first tensor, to whose sizes the others broadcast.
class LoopNest {
 public:
  /// Follows the first tensor's storage, or row-major order if that tensor overlaps itself.
  explicit LoopNest(std::span<const Tensor> tensors);

  /// Removes the innermost loop, for the caller to run.
  Loop takeInnermost();
  /// Removes the loop that moves `operand` by the least, or gives a loop of size 1 if order matters.
  Loop takeFinestFor(size_t operand);
  /// Runs the remaining loops.
  void run(const std::function<void(const Pointers&)>& body) const;

 private:
  /// Outermost first.
  std::vector<Loop> loops_;
  Pointers start_{};
  bool empty_;
  bool ordered_;
};

}  // namespace ingot::kernels
