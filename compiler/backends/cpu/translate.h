// From MLIR's dialects to LLVM IR.
#pragma once

#include <memory>

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace mlir {
class Operation;
}

namespace ingot::cpu {

/// Lowers `module` in place on the way.
std::unique_ptr<llvm::Module> translateToLlvm(mlir::Operation* module, llvm::LLVMContext& context);

}  // namespace ingot::cpu
