#include "compiler/backends/cuda/back_end.h"

#include <algorithm>

#include "compiler/backends/cuda/image.h"
#include "compiler/backends/cuda/nvrtc.h"
#include "compiler/backends/cuda/stages.h"
#include "ir/support/error.h"
#include "runtime/kernel_abi.h"

namespace ingot::cuda {
namespace {

/// The most that fit a block's shared memory in f32.
constexpr int64_t kMostAttentionFeatures = 128;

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

class Code {
 public:
  Code(std::span<const loop::Signature> kernels, std::span<const std::string> kernelNames, bool allowsTf32) {
    for (size_t i = 0; i < kernels.size(); ++i) {
      Stages plan = stagesOf(kernels[i], allowsTf32);
      Expansion& expansion = expansions.emplace_back(Expansion{.temporaries = plan.temporaries});
      for (auto& stage : plan.stages) {
        const std::string name = kernelNames[i] + (expansion.calls.empty() ? "" : "_finish");
        expansion.calls.push_back(
            std::holds_alternative<LibraryMatmul>(stage)
                ? add(std::get<LibraryMatmul>(stage), name)
                : add(loop::signatureOf(std::get<loop::Kernel>(stage)), name, allowsTf32));
      }
    }
  }

  std::vector<Function> functions;
  std::vector<std::string> names;
  /// For each kernel of the table.
  std::vector<Expansion> expansions;

 private:
  Call add(const loop::Signature& signature, const std::string& name, bool allowsTf32) {
    functions.push_back(emitFunction(signature, name, allowsTf32));
    names.push_back(name);
    return {functions.size() - 1, functions.back().launch.blocks, signature.buffers, signature.symbols,
            signature.faults};
  }

  Call add(LibraryMatmul& matmul, const std::string& name) {
    const abi::cuda::Matmul<Sym>& sizes = matmul.sizes;
    functions.push_back({.source = fmt::format(
                             "\n// {} is a call of cuBLASLt: batch {}, rows {}, columns {}, depth {}\n", name,
                             sizes.batch.str(), sizes.rows.str(), sizes.columns.str(), sizes.depth.str())});
    names.push_back("cublaslt_" + name);
    Call call{.function = functions.size() - 1,
              .blocks = min(sizes.batch * sizes.rows * sizes.columns, 1),
              .buffers = matmul.buffers,
              .callsLibrary = true};
    matmul.sizes.forEach([&](const Sym& size) { call.sizes.push_back(size); });
    return call;
  }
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
    if (options.quantization != loop::Quantization::None) fail("the CUDA target cannot quantize weights");
    if (options.precision != loop::Precision::F32)
      fail("the CUDA target cannot lower the precision; export the model in bf16");
  }

  loop::Target target() const override {
    return {.cacheBytes = 0,
            .readsPanels = false,
            .savesMultiplications = false,
            .splitsReductions = false,
            .fewestTiledQueries = 1,
            .mostTiledFeatures = kMostAttentionFeatures,
            .fewRows = kEnoughBlocks / 4};
  }

  void generate(const KernelTable& table, std::span<const ScheduledEntry> entries,
                artifact::Contents& contents) const override {
    std::vector<int> numbers = architectures();
    // The runtime takes the first variant that it can run.
    std::ranges::sort(numbers, std::greater<>());
    numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
    const Code code(table.kernels(), table.names(), options_.allowsTf32);
    options_.announce(fmt::format("generating {} kernels for CUDA", code.functions.size()));
    contents.device = "cuda";
    contents.kernelNames = code.names;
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
