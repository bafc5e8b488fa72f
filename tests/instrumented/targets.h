// One fuzz target for each reader of files.
#pragma once

#include <span>
#include <string_view>

namespace ingot::test {

struct FuzzTarget {
  /// Its seeds are the files under tests/fixtures whose names end in "." and this.
  std::string_view name;
  void (*read)(std::string_view bytes);
};

std::span<const FuzzTarget> fuzzTargets();

/// Whether the bytes were read, and not refused. Any other outcome is a finding.
bool accepts(const FuzzTarget& target, std::string_view bytes);

}  // namespace ingot::test
