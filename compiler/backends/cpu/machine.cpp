#include "compiler/backends/cpu/machine.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "compiler/backends/cpu/dot_products.h"
#include "ir/support/error.h"

namespace ingot::cpu {
namespace {

constexpr std::string_view kX86 = "x86_64";
constexpr std::string_view kArm = "aarch64";

/// All that generated code gains from, so that it runs on as many processors as it can.
constexpr std::array kX86Features = {"sse3", "ssse3",   "sse4.1",   "sse4.2",   "popcnt",
                                     "avx",  "avx2",    "bmi",      "bmi2",     "f16c",
                                     "fma",  "avx512f", "avx512bw", "avx512dq", "avx512vl"};

llvm::Triple tripleOf(std::string_view architecture) {
  return llvm::Triple(fmt::format("{}-unknown-linux-gnu", architecture));
}

const llvm::Target& backEndFor(std::string_view architecture) {
  [[maybe_unused]] static const bool initialized = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    return true;
  }();
  std::string problem;
  const llvm::Target* backEnd = llvm::TargetRegistry::lookupTarget(tripleOf(architecture), problem);
  if (backEnd == nullptr)
    fail("cannot generate code for {}: Ingot supports x86-64 and AArch64", architecture);
  return *backEnd;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(std::string_view architecture, std::string_view name) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      backEndFor(architecture).createMCSubtargetInfo(tripleOf(architecture), name, ""));
}

Machine x86Machine(std::string name, const std::function<bool(const char* feature)>& has) {
  Machine machine{.architecture = std::string(kX86), .name = std::move(name)};
  std::ranges::copy_if(kX86Features, std::back_inserter(machine.features), has);
  if (!has("sse4.2")) fail("the processor {} is too old: Ingot needs x86-64-v2 or later", machine.name);
  if (has("avx512f") && has("avx512bw") && has("avx512dq") && has("avx512vl")) {
    machine.target = {.lanes = 16, .vectorRegisters = 32, .cacheBytes = int64_t{1} << 20};
  } else if (has("avx2")) {
    machine.target.lanes = 8;
  }
  machine.target.convertsF16 = has("f16c");
  machine.target.dotProducts = dotProductsOf(machine.features, machine.target.lanes);
  return machine;
}

Machine armMachine(std::string name) {
  return {.architecture = std::string(kArm),
          .name = std::move(name),
          .features = {"neon"},
          .target = {.lanes = 4, .vectorRegisters = 32, .convertsF16 = true}};
}

Machine nativeMachine() {
  const std::string architecture = llvm::Triple(llvm::sys::getProcessTriple()).getArchName().str();
  backEndFor(architecture);
  const std::string name = llvm::sys::getHostCPUName().str();
  const auto features = llvm::sys::getHostCPUFeatures();
  Machine machine = architecture == kArm
                        ? armMachine(name)
                        : x86Machine(name, [&](const char* feature) { return features.lookup(feature); });
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) machine.target.cacheBytes = bytes;
  return machine;
}

}  // namespace

Machine Machine::named(std::string_view name) {
  if (name == "native") return nativeMachine();
  if (name == kArm) return armMachine("generic");
  if (subtarget(kX86, "x86-64")->isCPUStringValid(name)) {
    const auto info = subtarget(kX86, name);
    return x86Machine(std::string(name),
                      [&](const char* feature) { return info->checkFeatures(fmt::format("+{}", feature)); });
  }
  if (subtarget(kArm, "generic")->isCPUStringValid(name)) return armMachine(std::string(name));
  fail(
      "unknown processor '{}': use native, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or another name that "
      "LLVM knows",
      name);
}

std::unique_ptr<llvm::TargetMachine> Machine::createTargetMachine() const {
  std::string enabled;
  for (const std::string& feature : features) enabled += (enabled.empty() ? "+" : ",+") + feature;
  return std::unique_ptr<llvm::TargetMachine>(
      backEndFor(architecture)
          .createTargetMachine(tripleOf(architecture), architecture == kX86 ? "x86-64" : "generic", enabled,
                               llvm::TargetOptions(), llvm::Reloc::PIC_, llvm::CodeModel::Small,
                               llvm::CodeGenOptLevel::Less));
}

}  // namespace ingot::cpu
