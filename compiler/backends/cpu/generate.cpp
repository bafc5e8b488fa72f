#include "compiler/backends/cpu/generate.h"

#include <algorithm>

#include "compiler/backends/cpu/emitters.h"
#include "compiler/backends/cpu/link.h"
#include "ir/support/parallel.h"

namespace ingot::cpu {
namespace {

/// Setting MLIR and LLVM up for a module costs about as much as a small kernel.
constexpr size_t kKernelsInModule = 4;

}  // namespace

Generated generate(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                   const Machine& machine) {
  std::vector<Launch> launches(kernels.size());
  std::vector<std::string> objects((kernels.size() + kKernelsInModule - 1) / kKernelsInModule);
  inParallel(objects.size(), [&](size_t module) {
    Builder builder;
    for (size_t i = module; i < kernels.size(); i += objects.size())
      launches[i] = emitKernel(builder, machine.target, kernels[i], names[i]);
    objects[module] = assemble(builder, machine, CodeForm::Object);
  });
  Image image = link(objects);
  Generated result{.code = {.architecture = machine.architecture,
                            .cpu = machine.name,
                            .features = machine.features,
                            .image = std::move(image.bytes)}};
  for (size_t i = 0; i < kernels.size(); ++i) {
    result.code.kernelOffsets.push_back(image.offsets.at(names[i]));
    result.code.scratchBytes = std::max<uint64_t>(result.code.scratchBytes, launches[i].scratchBytes);
    result.tiles.push_back(launches[i].tiles);
  }
  return result;
}

std::string generateText(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                         const Machine& machine, CodeForm form) {
  Builder builder;
  for (size_t i = 0; i < kernels.size(); ++i) emitKernel(builder, machine.target, kernels[i], names[i]);
  return assemble(builder, machine, form);
}

}  // namespace ingot::cpu
