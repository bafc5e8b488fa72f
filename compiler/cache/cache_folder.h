// A bounded folder of files by key, which any number of processes may use at once.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "compiler/artifact/writer.h"
#include "compiler/files/input_file.h"

namespace ingot {

/// No function fails: what cannot be read is a miss, and what cannot be written is not kept.
struct CacheFolder {
  std::string path;
  uint64_t limitBytes = uint64_t{4} << 30U;

  /// The user's cache, as the environment chooses it (docs/cache.md). Nothing without a home folder. Throws
  /// Error for a malformed limit.
  static std::optional<CacheFolder> fromEnvironment();

  /// `key` is a digest. All of the entry is checked, and a damaged one is removed.
  std::optional<InputFile> find(const std::string& key) const;
  /// Whether there is such an entry, which is not checked.
  bool holds(const std::string& key) const;
  /// Keeps what `write` hands to its sink, then removes the least recently used entries beyond the limit.
  void store(const std::string& key, const std::function<void(const artifact::ByteSink&)>& write) const;
};

}  // namespace ingot
