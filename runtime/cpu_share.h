// How many processors the process may keep busy.
#pragma once

#include <optional>
#include <string>

namespace ingot::rt {

/// The tightest CPU quota on the process's control groups and their ancestors, rounded up to whole
/// processors. `root` is put before the paths under /proc and /sys.
std::optional<int> cpuQuota(const std::string& root = "");

/// The processors in the process's affinity mask, or its quota if that is less. At least 1.
int availableCpus();

}  // namespace ingot::rt
