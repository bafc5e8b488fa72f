// The CPU back end.
#pragma once

#include <span>

#include "compiler/artifact/contents.h"
#include "compiler/backends/cpu/assemble.h"
#include "ir/loop/signature.h"

namespace ingot::cpu {

struct Generated {
  artifact::CodeVariant code;
  /// For each kernel.
  std::vector<Sym> tiles;
};

/// `names` has one entry for each kernel. Compiles on all cores, to the same bytes however many there are.
Generated generate(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                   const Machine& machine);

/// All kernels as one module's text.
std::string generateText(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                         const Machine& machine, CodeForm form);

}  // namespace ingot::cpu
