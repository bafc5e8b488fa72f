// From built kernels to machine code.
#pragma once

#include <string>

#include "compiler/backends/cpu/builder.h"
#include "compiler/backends/cpu/machine.h"

namespace ingot::cpu {

enum class CodeForm : uint8_t { Mlir, Llvm, Assembly, Object };

/// Uses up the builder's module.
std::string assemble(Builder& builder, const Machine& machine, CodeForm form);

}  // namespace ingot::cpu
