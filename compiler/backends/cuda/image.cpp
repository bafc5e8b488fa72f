#include "compiler/backends/cuda/image.h"

#include <algorithm>
#include <cstring>

#include "compiler/backends/cuda/nvrtc.h"
#include "ir/support/parallel.h"
#include "runtime/cuda/abi.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kPrelude =
#include "prelude.inc"
    ;

/// Starting NVRTC on a module costs about as much as two small kernels.
constexpr size_t kFunctionsInModule = 24;

void append(std::vector<std::byte>& image, std::span<const std::byte> bytes) {
  constexpr size_t kBoundary = 16;
  image.insert(image.end(), bytes.begin(), bytes.end());
  image.resize((image.size() + kBoundary - 1) / kBoundary * kBoundary);
}

void appendText(std::vector<std::byte>& image, const std::string& text) {
  append(image, std::as_bytes(std::span(text.c_str(), text.size() + 1)));
}

artifact::CodeVariant layOut(std::string name, std::span<const Function> functions,
                             std::span<const std::string> sources, std::span<const Compiled> modules,
                             std::string Compiled::* form) {
  artifact::CodeVariant variant{.architecture = "nvptx64", .cpu = std::move(name)};
  std::vector<std::byte>& image = variant.image;
  std::vector<uint64_t> starts;
  for (size_t i = 0; i < modules.size(); ++i) {
    const size_t source = image.size();
    appendText(image, sources[i]);
    starts.push_back(image.size());
    const abi::cuda::Module record{.sourceBytes = image.size() - source};
    append(image, std::as_bytes(std::span(&record, 1)));
    appendText(image, modules[i].*form);
  }
  for (size_t i = 0; i < functions.size(); ++i) {
    variant.kernelOffsets.push_back(image.size());
    const abi::cuda::Kernel record{.module = starts[i / kFunctionsInModule],
                                   .threads = static_cast<uint64_t>(functions[i].launch.threads),
                                   .sharedBytes = static_cast<uint64_t>(functions[i].sharedBytes)};
    append(image, std::as_bytes(std::span(&record, 1)));
  }
  return variant;
}

}  // namespace

std::string sourceOf(std::span<const Function> functions) {
  std::string source(kPrelude);
  for (const Function& function : functions) source += function.source;
  return source;
}

std::vector<artifact::CodeVariant> variantsOf(std::span<const Function> functions,
                                              std::span<const int> architectures) {
  std::vector<std::string> sources;
  for (size_t first = 0; first < functions.size(); first += kFunctionsInModule)
    sources.push_back(
        sourceOf(functions.subspan(first, std::min(kFunctionsInModule, functions.size() - first))));
  const size_t count = sources.size();
  std::vector<Compiled> modules(architectures.size() * count);
  inParallel(modules.size(),
             [&](size_t i) { modules[i] = compileModule(sources[i % count], architectures[i / count]); });

  std::vector<artifact::CodeVariant> variants;
  for (size_t i = 0; i < architectures.size(); ++i) {
    variants.push_back(layOut(fmt::format("sm_{}", architectures[i]), functions, sources,
                              std::span(modules).subspan(i * count, count), &Compiled::cubin));
  }
  variants.push_back(layOut(fmt::format("compute_{}", architectures[0]), functions, sources,
                            std::span(modules).first(count), &Compiled::ptx));
  return variants;
}

}  // namespace ingot::cuda
