// What a nest must wait for, while nests are dealt into a row of slots that run one after another.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

/// Nests must be placed in the program's order.
class Precedence {
 public:
  explicit Precedence(const Program& program)
      : program_(program), afterReads_(program.buffers.size()), afterWrites_(program.buffers.size()) {}

  /// The first slot after all that the nests must follow.
  size_t firstSlotFor(std::span<const Nest> nests) const;
  void place(std::span<const Nest> nests, size_t slot);

 private:
  const Program& program_;
  /// For each buffer.
  std::vector<size_t> afterReads_;
  std::vector<size_t> afterWrites_;
  size_t afterChecks_ = 0;
};

}  // namespace ingot::loop
