#pragma once

#include <cstdlib>
#include <numeric>
#include <vector>

namespace ingot::test {

/// The first `count` seeds, unless INGOT_SEEDS names others as FIRST or FIRST:COUNT.
inline std::vector<unsigned> seeds(unsigned count) {
  unsigned first = 0;
  if (const char* chosen = std::getenv("INGOT_SEEDS")) {
    char* rest = nullptr;
    first = std::strtoul(chosen, &rest, 10);
    count = *rest == ':' ? std::strtoul(rest + 1, nullptr, 10) : 1;
  }
  std::vector<unsigned> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

}  // namespace ingot::test
