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
#include "runtime/processor.h"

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

using HasFeature = std::function<bool(std::string_view feature)>;

Machine x86Machine(std::string name, const HasFeature& has) {
  Machine machine{.architecture = std::string(kX86), .name = std::move(name)};
  std::ranges::copy_if(kX86Features, std::back_inserter(machine.features), has);
  if (!has("sse4.2")) fail("the processor {} is too old: Ingot needs x86-64-v2 or later", machine.name);
  if (has("avx512f") && has("avx512bw") && has("avx512dq") && has("avx512vl")) {
    machine.target = {.lanes = 16, .vectorRegisters = 32, .cacheBytes = int64_t{1} << 20};
    // From Ice Lake on, Intel's first-level cache holds a block, and its second is slow beside the
    // multipliers.
    if (has("avx512vbmi2") && !machine.name.starts_with("znver"))
      machine.target.weightBlockBytes = int64_t{32} * 1024;
  } else if (has("avx2")) {
    machine.target.lanes = 8;
  }
  machine.target.convertsF16 = has("f16c");
  addDotProducts(machine.target, machine.name, has);
  return machine;
}

Machine armMachine(const std::string& name, const HasFeature& has) {
  Machine machine{.architecture = std::string(kArm),
                  .name = name,
                  .features = {"neon"},
                  .target = {.lanes = 4, .vectorRegisters = 32, .convertsF16 = true}};
  addDotProducts(machine.target, name, has);
  return machine;
}

Machine nativeMachine() {
  const std::string architecture = llvm::Triple(llvm::sys::getProcessTriple()).getArchName().str();
  backEndFor(architecture);
  const std::string name = llvm::sys::getHostCPUName().str();
  const auto features = llvm::sys::getHostCPUFeatures();
  // The system may refuse a process the matrix unit.
  const HasFeature has = [&](std::string_view feature) {
    return features.lookup(feature) && (!feature.starts_with("amx") || rt::hasFeature(feature));
  };
  Machine machine = architecture == kArm ? armMachine(name, has) : x86Machine(name, has);
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) machine.target.cacheBytes = bytes;
  return machine;
}

}  // namespace

Machine Machine::named(std::string_view name) {
  if (name == "native") return nativeMachine();
  const std::string known(name == kArm ? "generic" : name);
  for (const std::string_view architecture : {kX86, kArm}) {
    if (!subtarget(architecture, architecture == kX86 ? "x86-64" : "generic")->isCPUStringValid(known) ||
        (name == kArm && architecture == kX86))
      continue;
    const auto info = subtarget(architecture, known);
    // LLVM warns of a feature that the architecture lacks.
    const HasFeature has = [&](std::string_view feature) {
      return std::ranges::any_of(info->getEnabledProcessorFeatures(),
                                 [&](const auto& enabled) { return enabled.Key == feature; });
    };
    return architecture == kX86 ? x86Machine(known, has) : armMachine(known, has);
  }
  fail(
      "unknown processor '{}': use native, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or another name that "
      "LLVM knows",
      name);
}

Machine Machine::narrowedTo(std::span<const loop::Signature> kernels) const {
  Machine narrowed = *this;
  const auto lacks = [&](const loop::DotProduct& instruction) {
    return std::ranges::count(narrowed.features, instruction.feature) == 0;
  };
  const auto require = [&](const loop::DotProduct& instruction) {
    if (!instruction.feature.empty() && lacks(instruction))
      narrowed.features.emplace_back(instruction.feature);
  };
  const auto use = [&](const loop::Format& left, const loop::Format& right) {
    require(target.dotProductFor(left, right));
    if (const loop::DotProduct* instruction = target.matrixProductFor(left, right)) require(*instruction);
  };
  for (const loop::Signature& signature : kernels) {
    const auto& form = signature.kernel.nests.front().form;
    if (const auto* product = std::get_if<loop::Contraction>(&form))
      use(product->left.format, product->right.format);
    if (const auto* attention = std::get_if<loop::Attention>(&form))
      use(attention->format, attention->format);
  }
  std::erase_if(narrowed.target.dotProducts, lacks);
  return narrowed;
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
