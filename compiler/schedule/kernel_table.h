// The distinct kernels of all the programs in one artifact.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/loop/signature.h"

namespace ingot {

/// How one of a program's kernels is run.
struct KernelUse {
  loop::Signature signature;
  /// A position in the table. A host call has none.
  size_t kernel = 0;
};

class KernelTable {
 public:
  /// Gives one use for each of the program's kernels.
  std::vector<KernelUse> add(const loop::Program& program);

  /// Changes nothing in a kernel that is not a contraction.
  /// The position of the kernel whose name is, or is part of, a function's.
  static std::optional<size_t> positionInName(const std::string& function);
  void setHint(size_t kernel, const loop::PlanHint& hint);

  const std::vector<loop::Signature>& kernels() const { return kernels_; }
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::unordered_map<loop::Identity, size_t, loop::IdentityHash> positions_;
  std::vector<loop::Signature> kernels_;
  std::vector<std::string> names_;
};

}  // namespace ingot
