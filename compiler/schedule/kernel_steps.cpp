#include "compiler/schedule/kernel_steps.h"

#include "ir/loop/work.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

artifact::KernelStep hostCallStep(const loop::Nest& nest, const loop::Program& program,
                                  Placement& placement) {
  artifact::KernelStep step{.tiles = 1, .label = nest.from.label};
  const auto pass = [&](const loop::Expr& load) {
    const loop::Buffer& buffer = program.buffers[load->buffer];
    INGOT_ASSERT(buffer.strides == contiguousStrides(buffer.sizes));
    step.buffers.push_back(placement.of(load->buffer));
    return artifact::Port{.dtype = buffer.dtype, .sizes = buffer.sizes};
  };
  artifact::HostCall call{.kernel = nest.as<loop::HostCall>().callee};
  for (const auto& input : nest.as<loop::HostCall>().inputs)
    call.inputs.push_back(input ? std::optional(pass(*input)) : std::nullopt);
  for (const loop::Store& store : nest.stores) call.outputs.push_back(pass(store.target));
  step.hostCall = std::move(call);
  return step;
}

artifact::KernelStep generatedStep(const KernelUse& use, const Sym& tiles, const loop::Program& program,
                                   Placement& placement) {
  const loop::Signature& signature = use.signature;
  artifact::KernelStep step{.kernel = use.kernel,
                            .tiles = tiles,
                            .sizes = signature.symbols,
                            .label = signature.kernel.leader().from.label};
  for (const loop::BufferId id : signature.buffers) step.buffers.push_back(placement.of(id));
  for (const int fault : signature.faults) step.faults.push_back(program.faults[fault]);
  return step;
}

/// Products that run side by side count for the innermost module that holds them all.
std::string moduleOf(const loop::Kernel& kernel) {
  std::string module = kernel.leader().from.module;
  for (const loop::Nest& nest : kernel.nests) {
    while (nest.is<loop::Contraction>() && !module.empty() &&
           !(nest.from.module + '.').starts_with(module + '.')) {
      const size_t dot = module.rfind('.');
      module.resize(dot == std::string::npos ? 0 : dot);
    }
  }
  return module;
}

}  // namespace

std::vector<artifact::KernelStep> kernelSteps(const ScheduledProgram& scheduled, std::span<const Sym> tiles,
                                              Placement& placement) {
  const auto& [program, uses] = scheduled;
  std::vector<artifact::KernelStep> steps;
  for (size_t i = 0; i < uses.size(); ++i) {
    const loop::Nest& nest = program.kernels[i].leader();
    steps.push_back(nest.is<loop::HostCall>()
                        ? hostCallStep(nest, program, placement)
                        : generatedStep(uses[i], tiles[uses[i].kernel], program, placement));
    const loop::Work work = loop::workOf(program, program.kernels[i]);
    steps.back().module = moduleOf(program.kernels[i]);
    steps.back().flops = work.flops;
    steps.back().bytes = work.bytes;
  }
  return steps;
}

}  // namespace ingot
