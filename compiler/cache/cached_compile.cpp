#include "compiler/cache/cached_compile.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/cache/build_identity.h"
#include "compiler/cpu/machine.h"
#include "ir/digest.h"
#include "ir/hasher.h"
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

std::string keyOf(const Graph& graph, const CompileOptions& options, const std::string& build) {
  // A new option stops this from compiling until it is given its place in the key.
  const auto& [cpus, progress] = options;
  if (progress) progress("looking in the cache");
  Hasher hasher;
  hasher.addField(ingot_version());
  hasher.addField(build);
  hasher.addField(digest(graph));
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

std::shared_ptr<rt::Memory> CompileResult::toMemory() const {
  if (!fromCache()) return artifact::toMemory(std::get<artifact::Contents>(source_));
  // Unlike the mapped entry, a copy gets huge pages, so a hit runs as fast as a miss.
  const InputFile& entry = std::get<InputFile>(source_);
  try {
    auto memory = std::make_shared<rt::Memory>(rt::Memory::allocate(entry.size()));
    std::ranges::copy(entry.bytes(), memory->data());
    return memory;
  } catch (const rt::Failure& failure) {
    throw runtime::Error(failure.status, failure.what());
  }
}

runtime::Program CompileResult::load() const {
  const std::shared_ptr<rt::Memory> memory = toMemory();
  return runtime::Program::fromMemory(memory->bytes(), memory);
}

CompileResult compileCached(const Graph& graph, const CompileOptions& options,
                            const std::optional<CacheFolder>& cache) {
  const std::optional<std::string> build = buildIdentity();
  if (!cache || !build) return CompileResult(compile(graph, options));
  const std::string key = keyOf(graph, options, *build);
  if (std::optional<InputFile> entry = cache->find(key)) return CompileResult(std::move(*entry));
  CompileResult compiled(compile(graph, options));
  cache->store(key, [&](const artifact::ByteSink& sink) { compiled.write(sink); });
  return compiled;
}

}  // namespace ingot
