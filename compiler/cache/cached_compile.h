// Compiling through the on-disk cache (docs/cache.md).
#pragma once

#include <optional>
#include <variant>

#include "compiler/cache/cache_folder.h"
#include "compiler/driver/driver.h"

namespace ingot {

/// An artifact that was just compiled, or found in the cache.
class CompileResult {
 public:
  explicit CompileResult(artifact::Contents contents) : source_(std::move(contents)) {}
  explicit CompileResult(InputFile entry) : source_(std::move(entry)) {}

  bool fromCache() const { return std::holds_alternative<InputFile>(source_); }
  void write(const artifact::ByteSink& sink) const;
  /// Neither result refers to this object. With `releasesSource`, an entry of the cache leaves resident
  /// memory as it is copied.
  std::shared_ptr<rt::Memory> toMemory(bool releasesSource = false) const;
  runtime::Program load() const;

 private:
  std::variant<artifact::Contents, InputFile> source_;
};

/// The artifact that was compiled with these options, which have a `sourceKey`.
std::optional<CompileResult> findCached(const CompileOptions& options,
                                        const std::optional<CacheFolder>& cache);

/// Without a cache it only compiles.
CompileResult compileCached(std::span<const EntryGraph> entries, const CompileOptions& options,
                            const std::optional<CacheFolder>& cache);
CompileResult compileCached(const Graph& graph, const CompileOptions& options,
                            const std::optional<CacheFolder>& cache);

}  // namespace ingot
