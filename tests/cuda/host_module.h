// Compiles the source that lies beside a module's code for the host, and loads it.
#pragma once

#include <map>
#include <span>
#include <string>

#include "tests/cuda/machine.h"

namespace ingot::emulation {

struct HostKernel {
  Machine* machine = nullptr;
  const Entry* entry = nullptr;
  /// Its launch bound.
  /// Until the application raises it.
  unsigned mostSharedBytes = 48 * 1024;
  unsigned mostThreads = 0;
  /// Of all the module's kernels.
  std::span<char> sharedMemory;
};

/// The kernels by name. They stay loaded, and equal sources are compiled once. The setting CACHE may name a
/// folder that keeps them for other processes.
std::map<std::string, HostKernel>& compileForHost(const std::string& source);

}  // namespace ingot::emulation
