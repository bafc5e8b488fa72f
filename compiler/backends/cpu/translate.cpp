#include "compiler/backends/cpu/translate.h"

#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "ir/support/error.h"

namespace ingot::cpu {

std::unique_ptr<llvm::Module> translateToLlvm(mlir::Operation* module, llvm::LLVMContext& context) {
  mlir::MLIRContext& dialects = *module->getContext();
  dialects.loadDialect<mlir::cf::ControlFlowDialect>();
  mlir::registerBuiltinDialectTranslation(dialects);
  mlir::registerLLVMDialectTranslation(dialects);
  std::string problems;
  const mlir::ScopedDiagnosticHandler collect(
      &dialects, [&](mlir::Diagnostic& diagnostic) { problems += "\n" + diagnostic.str(); });
  if (mlir::failed(mlir::verify(module))) bug("generated invalid MLIR:{}", problems);

  const mlir::LLVMTypeConverter types(&dialects);
  mlir::RewritePatternSet patterns(&dialects);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget target(dialects);
  target.addLegalOp<mlir::ModuleOp>();
  mlir::ConversionConfig config;
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  if (mlir::failed(mlir::applyFullConversion(module, target, std::move(patterns), config))) {
    bug("could not lower MLIR to the LLVM dialect:{}", problems);
  }
  auto translated = mlir::translateModuleToLLVMIR(module, context, "ingot");
  if (!translated) bug("could not translate MLIR to LLVM IR:{}", problems);
  return translated;
}

}  // namespace ingot::cpu
