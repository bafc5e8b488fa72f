#include "compiler/cache/cached_compile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <algorithm>

#include <array>
#include "compiler/backends/cpu/machine.h"
#include "compiler/backends/cuda/nvrtc.h"
#include "compiler/cache/build_identity.h"
#include "ir/formats/digest.h"
#include "ir/support/hasher.h"
#include "ir/support/pages.h"
#include "runtime/failure.h"
#include "runtime/memory.h"

namespace ingot {
namespace {

/// "native" means something else on each machine that shares a home folder. The rest of the target follows
/// from these.
std::string describeProcessor(std::string_view name) {
  const cpu::Machine machine = cpu::Machine::named(name);
  return fmt::format("{} {} {} {}", machine.architecture, machine.name, fmt::join(machine.features, ","),
                     machine.target.cacheBytes);
}

std::string keyOf(std::span<const EntryGraph> entries, const CompileOptions& options,
                  const std::string& build) {
  // A new option stops this from compiling until it is given its place in the key.
  const auto& [cpus, progress, device, architectures, allowsTf32, externalWeights, quantization, precision,
               samples, tunes, metadata, sourceKey, releasesWeights, change] = options;
  options.announce("looking in the cache");
  Hasher hasher;
  hasher.addField(ingot_version());
  hasher.addField(build);
  hasher.addField(sourceKey);
  for (const auto& [name, graph, torchVersion, sizeNames] : sourceKey.empty() ? entries : entries.first(0)) {
    hasher.addField(name);
    hasher.addField(digest(*graph));
    hasher.addField(fmt::format("{} {}", torchVersion, sizeNames));
  }
  hasher.addField(fmt::format("{}", metadata));
  hasher.addField(fmt::format("{} {} {} {} {}", fmt::underlying(device), fmt::join(architectures, ","),
                              allowsTf32, fmt::underlying(quantization), fmt::underlying(precision)));
  const std::span<const NamedTensors> hashed =
      std::span(samples).first(sourceKey.empty() ? samples.size() : 0);
  for (const NamedTensors& sample : hashed) {
    hasher.addField("sample");
    for (const auto& [name, tensor] : sample) hasher.addField(name + " " + digest(tensor));
  }
  if (tunes) hasher.addField("tuned");
  // Calibration and tuning run on this processor, whichever the artifact is for.
  if (!hashed.empty() || tunes) hasher.addField(describeProcessor("native"));
  if (device == DeviceKind::Cuda) hasher.addField(cuda::nvrtcIdentity());
  if (cpus.empty()) hasher.addField(describeProcessor("native"));
  for (const std::string& name : cpus) hasher.addField(describeProcessor(name));
  return hasher.finish();
}

}  // namespace

void CompileResult::write(const artifact::ByteSink& sink) const {
  if (fromCache()) {
    sink(std::get<InputFile>(source_).bytes());
  } else {
    artifact::write(std::get<artifact::Contents>(source_), sink);
  }
}

std::shared_ptr<rt::Memory> CompileResult::toMemory(bool releasesSource) const {
  InputFile::requireAllIntact();
  if (!fromCache()) return artifact::toMemory(std::get<artifact::Contents>(source_));
  // Unlike the mapped entry, a copy gets huge pages, so a hit runs as fast as a miss.
  const InputFile& entry = std::get<InputFile>(source_);
  try {
    auto memory = std::make_shared<rt::Memory>(rt::Memory::allocate(entry.size()));
    constexpr size_t kPieceBytes = size_t{32} << 20U;
    for (size_t start = 0; start < entry.size(); start += kPieceBytes) {
      const std::span piece = entry.bytes().subspan(start, std::min(kPieceBytes, entry.size() - start));
      std::ranges::copy(piece, memory->data() + start);
      if (releasesSource) pageOut(piece);
    }
    return memory;
  } catch (const rt::Failure& failure) {
    throw runtime::Error(failure.status, failure.what());
  }
}

runtime::Program CompileResult::load() const {
  const std::shared_ptr<rt::Memory> memory = toMemory();
  return runtime::Program::fromMemory(memory->bytes(), memory, INGOT_LOAD_TRUST_WEIGHTS);
}

CompileResult compileCached(std::span<const EntryGraph> entries, const CompileOptions& options,
                            const std::optional<CacheFolder>& cache) {
  const std::optional<std::string> build = buildIdentity();
  // A digest does not say which weights a checkpoint holds, and under which names.
  if (!cache || !build || options.changeProgram || options.externalWeights)
    return CompileResult(compile(entries, options));
  const std::string key = keyOf(entries, options, *build);
  if (std::optional<InputFile> entry = cache->find(key)) return CompileResult(std::move(*entry));
  {
    CompileResult compiled(compile(entries, options));
    cache->store(key, [&](const artifact::ByteSink& sink) { compiled.write(sink); });
    if (!options.releasesWeights || !cache->holds(key)) return compiled;
  }
  // The packed weights are freed before the artifact is copied together.
  malloc_trim(0);
  std::optional<InputFile> stored = cache->find(key);
  return stored ? CompileResult(std::move(*stored)) : CompileResult(compile(entries, options));
}

std::optional<CompileResult> findCached(const CompileOptions& options,
                                        const std::optional<CacheFolder>& cache) {
  const std::optional<std::string> build = buildIdentity();
  if (!cache || !build || options.sourceKey.empty()) return std::nullopt;
  std::optional<InputFile> entry = cache->find(keyOf({}, options, *build));
  return entry ? std::optional(CompileResult(std::move(*entry))) : std::nullopt;
}

CompileResult compileCached(const Graph& graph, const CompileOptions& options,
                            const std::optional<CacheFolder>& cache) {
  return compileCached(std::array{EntryGraph{.graph = &graph}}, options, cache);
}

}  // namespace ingot
