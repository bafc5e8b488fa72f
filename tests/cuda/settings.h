// The environment variables that describe the emulated machine, and how a broken rule is reported.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace ingot::emulation {

/// `INGOT_EMULATED_` and `name`. Read at each use, so that a test can change it.
inline std::string setting(const std::string& name, const char* otherwise = "") {
  const char* value = std::getenv(("INGOT_EMULATED_" + name).c_str());
  return value != nullptr ? value : otherwise;
}

/// For whatever is undefined or an error on a GPU, and that Ingot must therefore never do.
[[noreturn]] inline void violation(const std::string& rule) {
  std::fprintf(stderr, "emulated GPU: %s\n", rule.c_str());
  std::abort();
}

inline void require(bool holds, const char* rule) {
  if (!holds) violation(rule);
}

}  // namespace ingot::emulation
