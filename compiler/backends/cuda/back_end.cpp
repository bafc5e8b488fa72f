#include "compiler/backends/cuda/back_end.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/backends/cuda/image.h"
#include "compiler/backends/cuda/nvrtc.h"
#include "compiler/backends/cuda/stages.h"
#include "ir/loop/print.h"
#include "ir/support/error.h"
#include "passes/loop/analysis/checks.h"
#include "runtime/kernel_abi.h"

namespace ingot::cuda {
namespace {

/// The most whose sums fit a warp's registers.
constexpr int64_t kMostAttentionFeatures = 256;
/// Of cuBLASLt's suggestions, how many tuning tries.
constexpr int kAlgorithms = 4;

/// One step in place of a kernel of the table. Its buffers and faults are positions in that kernel's.
struct Call {
  size_t function = 0;
  Sym blocks;
  std::vector<loop::BufferId> buffers;
  Shape sizes;
  std::vector<int> faults;
  bool callsLibrary = false;
};

struct Expansion {
  std::vector<Call> calls;
  Shape temporaries;
};

/// The kernels that write an input or a state in a program that has checks.
std::set<size_t> findGuarded(std::span<const ScheduledEntry> entries) {
  std::set<size_t> guarded;
  for (const ScheduledEntry& entry : entries) {
    for (const auto& [program, uses] : entry.programs) {
      const auto writesLasting = [&](const loop::Nest& nest) {
        return loop::writesLastingBuffer(nest, program);
      };
      for (size_t i = 0; i < uses.size() && !program.faults.empty(); ++i) {
        if (std::ranges::any_of(program.kernels[i].nests, writesLasting)) guarded.insert(uses[i].kernel);
      }
    }
  }
  return guarded;
}

class Code {
 public:
  Code(std::span<const loop::Signature> kernels, std::span<const std::string> kernelNames, bool allowsTf32,
       const std::set<size_t>& guarded = {})
      : allowsTf32_(allowsTf32) {
    for (size_t i = 0; i < kernels.size(); ++i) {
      Stages plan = stagesOf(kernels[i], allowsTf32, guarded.contains(i));
      Expansion& expansion = expansions.emplace_back(Expansion{.temporaries = plan.temporaries});
      for (Stage& stage : plan.stages) {
        std::string name = (stage.library ? "cublaslt_" : "") + kernelNames[i];
        if (&stage != &plan.stages.front())
          name += &stage == &plan.stages.back() ? "_finish" : fmt::format("_pass{}", expansion.calls.size());
        Call call = add(stage, name);
        if (const int64_t bytes = functions.back().workspaceBytes; bytes != 0) {
          call.buffers.push_back(
              static_cast<loop::BufferId>(kernels[i].buffers.size() + expansion.temporaries.size()));
          expansion.temporaries.emplace_back(bytes);
        }
        expansion.calls.push_back(std::move(call));
      }
    }
  }

  /// The function that runtime/cuda/abi.h describes.
  void addFailureReport() {
    Values parameters;
    std::string body;
    for (size_t i = 0; i < abi::cuda::kReportedOutputs; ++i) {
      parameters.push_back(fmt::format("u8* output{0}, i64 bytes{0}", i));
      body += fmt::format("  spoil(output{0}, bytes{0});\n", i);
    }
    names.emplace_back(abi::cuda::kFailureReport);
    arithmetic.emplace_back();
    functions.push_back(
        {fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}(\n    {},\n"
                     "    const Fault* first, const Fault* const* failed, Notice* notice) {{\n"
                     "  if (*failed == nullptr) return;\n{}  announce(notice, *failed, first);\n}}\n",
                     kBlockThreads, names.back(), fmt::join(parameters, ", "), body),
         {1, kBlockThreads}});
  }

  std::vector<Function> functions;
  std::vector<std::string> names;
  std::vector<std::string> arithmetic;
  /// For each kernel of the table.
  std::vector<Expansion> expansions;

 private:
  Call add(Stage& stage, const std::string& name) {
    const loop::Signature signature = loop::signatureOf(stage.kernel);
    Function& function = functions.emplace_back(emitFunction(signature, name, allowsTf32_, stage.sortPass));
    names.push_back(name);
    arithmetic.push_back(arithmeticOf(stage.kernel.leader()));
    Call call{.function = functions.size() - 1, .blocks = function.launch.blocks, .faults = signature.faults};
    if (stage.library) {
      abi::cuda::Matmul<Sym>& sizes = stage.library->sizes;
      function.source.insert(
          0, fmt::format("\n// {} is a call of cuBLASLt: batch {}, rows {}, columns {}, depth {}. "
                         "Where that cannot be made, this runs.",
                         name, sizes.batch.str(), sizes.rows.str(), sizes.columns.str(), sizes.depth.str()));
      call.callsLibrary = true;
      call.buffers = stage.library->buffers;
      sizes.forEach([&](const Sym& size) { call.sizes.push_back(size); });
      call.sizes.emplace_back(stage.library->algorithm);
    }
    call.buffers.insert(call.buffers.end(), signature.buffers.begin(), signature.buffers.end());
    call.sizes.insert(call.sizes.end(), signature.symbols.begin(), signature.symbols.end());
    return call;
  }

  bool allowsTf32_;
};

Sym aligned(const Sym& bytes) { return ceilDiv(bytes, abi::kAlignment) * abi::kAlignment; }

/// The temporaries of every kernel lie after the rest of the arena.
void expandSteps(artifact::EntryPoint& entry, std::span<const Expansion> expansions) {
  const Sym base = entry.arenaBytes;
  Sym most = 0;
  for (artifact::KernelStep& whole : std::exchange(entry.steps, {})) {
    if (whole.hostCall) {
      entry.steps.push_back(std::move(whole));
      continue;
    }
    Sym used = 0;
    for (const Sym& bytes : expansions[whole.kernel].temporaries) {
      whole.buffers.push_back({.space = artifact::Space::Arena, .offset = base + used});
      used += aligned(bytes);
    }
    most = max(most, used);
    for (const Call& call : expansions[whole.kernel].calls) {
      artifact::KernelStep step{.kernel = call.function,
                                .tiles = call.blocks,
                                .sizes = call.sizes,
                                .label = whole.label,
                                .module = whole.module,
                                .flops = std::exchange(whole.flops, 0),
                                .bytes = std::exchange(whole.bytes, 0),
                                .callsLibrary = call.callsLibrary};
      for (const loop::BufferId id : call.buffers) step.buffers.push_back(whole.buffers[id]);
      for (const int fault : call.faults) step.faults.push_back(whole.faults[fault]);
      entry.steps.push_back(std::move(step));
    }
  }
  entry.arenaBytes = base + most;
}

class CudaBackEnd : public BackEnd {
 public:
  explicit CudaBackEnd(const CompileOptions& options) : options_(options) {
    if (!options.cpus.empty())
      fail("processors cannot be chosen for the CUDA target, only GPU architectures");
  }

  loop::Target target() const override {
    return {.cacheBytes = 0,
            .readsPanels = false,
            .savesMultiplications = false,
            .splitsReductions = false,
            .mergesLaunches = true,
            .fewestTiledQueries = 1,
            .mostTiledFeatures = kMostAttentionFeatures,
            .fewRows = kEnoughBlocks / 4};
  }

  std::vector<loop::PlanHint> candidatePlans() const override {
    std::vector<loop::PlanHint> plans;
    for (int tile = 1; tile <= kTileShapes; ++tile) plans.push_back({.tile = tile});
    for (int algorithm = 1; algorithm <= kAlgorithms; ++algorithm) plans.push_back({.algorithm = algorithm});
    return plans;
  }

  void generate(const KernelTable& table, std::span<const ScheduledEntry> entries,
                artifact::Contents& contents) const override {
    std::vector<int> numbers = architectures();
    // The runtime takes the first variant that it can run.
    std::ranges::sort(numbers, std::greater<>());
    numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
    Code code(table.kernels(), table.names(), options_.allowsTf32, findGuarded(entries));
    if (std::ranges::any_of(table.kernels(),
                            [](const loop::Signature& each) { return !each.faults.empty(); }))
      code.addFailureReport();
    options_.announce(fmt::format("generating {} kernels for CUDA", code.functions.size()));
    contents.device = "cuda";
    contents.kernelNames = code.names;
    contents.kernelArithmetic = code.arithmetic;
    contents.variants = variantsOf(code.functions, numbers);
    addEntryPoints(entries, Shape(table.kernels().size()), contents);
    for (artifact::EntryPoint& entry : contents.entryPoints) expandSteps(entry, code.expansions);
  }

  std::string text(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                   EmitStage stage) const override {
    if (stage != EmitStage::Cuda && stage != EmitStage::Ptx)
      fail("MLIR, LLVM IR and assembly need --target cpu");
    const std::string source = sourceOf(Code(kernels, names, options_.allowsTf32).functions);
    return stage == EmitStage::Cuda ? source : compileModule(source, architectures().front()).ptx;
  }

 private:
  std::vector<int> architectures() const {
    std::vector<int> numbers;
    for (const std::string& name : options_.architectures) numbers.push_back(architectureNamed(name));
    if (numbers.empty()) numbers = {architectureNamed("sm_80"), architectureNamed("sm_90")};
    return numbers;
  }

  const CompileOptions& options_;
};

}  // namespace

std::unique_ptr<BackEnd> makeBackEnd(const CompileOptions& options) {
  return std::make_unique<CudaBackEnd>(options);
}

}  // namespace ingot::cuda
