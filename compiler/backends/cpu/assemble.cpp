#include "compiler/backends/cpu/assemble.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include "compiler/backends/cpu/llvm_options.h"
#include "compiler/backends/cpu/translate.h"
#include "ir/support/error.h"

namespace ingot::cpu {
namespace {

void setAttributes(llvm::Function& function, const Machine& machine) {
  if (!function.hasLocalLinkage()) function.setVisibility(llvm::GlobalValue::HiddenVisibility);
  function.setDoesNotThrow();
  function.addFnAttr("tune-cpu", machine.name);
  // The image has no imports, so a loop must not become a call of memset.
  function.addFnAttr("no-builtins");
  const std::string vectorBits = std::to_string(machine.target.lanes * 32);
  function.addFnAttr("min-legal-vector-width", vectorBits);
  function.addFnAttr("prefer-vector-width", vectorBits);
}

}  // namespace

std::string assemble(Builder& builder, const Machine& machine, CodeForm form) {
  if (form == CodeForm::Mlir) return builder.text();
  const auto options = holdLlvmOptions();
  llvm::LLVMContext context;
  const auto module = translateToLlvm(builder.module(), context);
  const auto generator = machine.createTargetMachine();
  module->setTargetTriple(generator->getTargetTriple());
  module->setDataLayout(generator->createDataLayout());
  for (llvm::Function& function : *module) {
    if (!function.isDeclaration()) setAttributes(function, machine);
  }

  // The emitters have already tiled, unrolled, hoisted and shared, so LLVM's optimizer would only cost time.
  llvm::legacy::PassManager passes;
  // Otherwise the next pass brings in a description of no processor, and code generation, which keeps that,
  // splits every masked load, store and gather into branches over single elements.
  passes.add(llvm::createTargetTransformInfoWrapperPass(generator->getTargetIRAnalysis()));
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (form != CodeForm::Llvm) {
    const auto type =
        form == CodeForm::Object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
    if (generator->addPassesToEmitFile(passes, stream, nullptr, type))
      bug("LLVM cannot generate code for {}", machine.name);
  }
  passes.run(*module);
  if (form == CodeForm::Llvm) module->print(stream, nullptr);
  return std::string(bytes);
}

}  // namespace ingot::cpu
