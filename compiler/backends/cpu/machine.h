// A processor to generate code for.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/loop/signature.h"
#include "ir/loop/target.h"

namespace llvm {
class TargetMachine;
}

namespace ingot::cpu {

struct Machine {
  /// "x86_64" or "aarch64".
  std::string architecture;
  /// Only tunes: the instructions used are those of `features`, which the runtime can check.
  std::string name;
  std::vector<std::string> features;
  loop::Target target;

  /// "native", or a name that LLVM knows. Throws Error otherwise.
  static Machine named(std::string_view name);

  /// What code is generated for. It adds to `features` those of the dot products that the kernels use, and
  /// drops the others, so that an artifact asks for no more than it needs.
  Machine narrowedTo(std::span<const loop::Signature> kernels) const;

  /// Each thread needs its own.
  std::unique_ptr<llvm::TargetMachine> createTargetMachine() const;
};

}  // namespace ingot::cpu
