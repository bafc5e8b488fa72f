#include "compiler/backends/cpu/back_end.h"

#include <algorithm>

#include "compiler/backends/cpu/generate.h"
#include "ir/loop/print.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

class CpuBackEnd : public BackEnd {
 public:
  explicit CpuBackEnd(const CompileOptions& options) : options_(options) {
    for (const std::string& name : options.cpus) machines_.push_back(cpu::Machine::named(name));
    if (machines_.empty()) machines_.push_back(cpu::Machine::named("native"));
  }

  /// All processors share one schedule, which may count on an instruction that any of them has.
  loop::Target target() const override {
    const loop::Target& widest = std::ranges::max_element(machines_, {}, [](const cpu::Machine& machine) {
                                   return machine.target.lanes;
                                 })->target;
    loop::Target target{
        .lanes = widest.lanes, .vectorRegisters = widest.vectorRegisters, .cacheBytes = widest.cacheBytes};
    for (const cpu::Machine& machine : machines_) {
      std::ranges::copy(machine.target.dotProducts, std::back_inserter(target.dotProducts));
      std::ranges::copy(machine.target.matrixProducts, std::back_inserter(target.matrixProducts));
    }
    return target;
  }

  std::vector<loop::PlanHint> candidatePlans() const override {
    return {{.panels = 1},        {.panels = 2},         {.panels = 3},    {.panels = 4},
            {.swapsOrder = true}, {.blockShare = 0.125}, {.blockShare = 4}};
  }

  void generate(const KernelTable& table, std::span<const ScheduledEntry> entries,
                artifact::Contents& contents) const override {
    // The runtime takes the first variant that it can run.
    std::vector<cpu::Machine> machines;
    for (const cpu::Machine& machine : machines_) machines.push_back(machine.narrowedTo(table.kernels()));
    std::ranges::sort(machines, std::greater<>(), [](const cpu::Machine& machine) {
      return std::pair(machine.features.size(), machine.name);
    });
    std::vector<Sym> tiles(table.kernels().size());
    for (const cpu::Machine& machine : machines) {
      options_.announce(fmt::format("generating {} kernels for {}", tiles.size(), machine.name));
      cpu::Generated generated = cpu::generate(table.kernels(), table.names(), machine);
      for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = max(generated.tiles[i], tiles[i]);
      contents.variants.push_back(std::move(generated.code));
    }
    contents.kernelNames = table.names();
    for (const loop::Signature& signature : table.kernels())
      contents.kernelArithmetic.push_back(arithmeticOf(signature.kernel.nests.front()));
    addEntryPoints(entries, tiles, contents);
  }

  std::string text(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                   EmitStage stage) const override {
    if (stage == EmitStage::Cuda || stage == EmitStage::Ptx) fail("CUDA C++ and PTX need --target cuda");
    const cpu::CodeForm later = stage == EmitStage::Llvm ? cpu::CodeForm::Llvm : cpu::CodeForm::Assembly;
    return cpu::generateText(kernels, names, machines_.front().narrowedTo(kernels),
                             stage == EmitStage::Mlir ? cpu::CodeForm::Mlir : later);
  }

 private:
  const CompileOptions& options_;
  std::vector<cpu::Machine> machines_;
};

}  // namespace

std::unique_ptr<BackEnd> cpu::makeBackEnd(const CompileOptions& options) {
  return std::make_unique<CpuBackEnd>(options);
}

}  // namespace ingot
