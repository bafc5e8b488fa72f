// What the readers of files refuse, far above real use (docs/trust.md). The parsers of graph text, JSON and
// artifacts have limits of their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/support/error.h"

namespace ingot::limits {

/// A pipe cannot be mapped, so all of it is kept in memory.
inline constexpr uint64_t kPipedTensorBytes = uint64_t{64} << 30U;
inline constexpr uint64_t kPipedTextBytes = uint64_t{1} << 29U;

inline constexpr uint64_t kZipEntries = 1U << 20U;
/// An archive may unpack to kUnpackedBytes plus kUnpackedRatio times its own size. Zeros deflate a
/// thousandfold, so a ratio alone would refuse a small model with an empty cache.
inline constexpr uint64_t kUnpackedBytes = uint64_t{1} << 30U;
inline constexpr uint64_t kUnpackedRatio = 100;

/// As the format itself says.
inline constexpr uint64_t kSafetensorsHeaderBytes = 100'000'000;
inline constexpr uint64_t kNpyHeaderBytes = 1U << 16U;
inline constexpr uint64_t kRank = 64;

/// `unit` is plural: "the header" "has 70000" "bytes".
inline void check(uint64_t count, uint64_t limit, std::string_view subject, std::string_view unit) {
  if (count > limit) fail("{} has {} {}, but the limit is {}", subject, count, unit, limit);
}

template <typename Byte>
std::span<Byte> partOf(std::span<Byte> file, uint64_t offset, uint64_t size) {
  if (offset > file.size() || size > file.size() - offset)
    fail("the file is cut short: {} bytes are needed at offset {}, but it ends at {}", size, offset,
         file.size());
  return file.subspan(offset, size);
}

}  // namespace ingot::limits
