#include "runtime/cpu_share.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace ingot::rt {
namespace {

/// Empty if the file cannot be read.
std::string readSmallFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 8192> text{};
  const size_t size = std::fread(text.data(), 1, text.size(), file);
  std::fclose(file);
  return {text.data(), size};
}

/// INT_MAX where the group sets no quota, which version 2 writes as "max" and version 1 as "-1".
int quotaOf(const std::string& group, bool version2) {
  const std::string text = version2 ? readSmallFile(group + "/cpu.max")
                                    : readSmallFile(group + "/cpu.cfs_quota_us") + " " +
                                          readSmallFile(group + "/cpu.cfs_period_us");
  char* rest = nullptr;
  const long long quota = std::strtoll(text.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<long long>(((quota - 1) / period) + 1, INT_MAX));
}

/// `line` is "ID:CONTROLLERS:PATH". A container may see its own group as the root, and so lack the folders
/// that the path names; walking up to the root covers that too.
int quotaAlong(const std::string& root, std::string_view line) {
  const size_t first = line.find(':');
  const size_t second = line.find(':', first + 1);
  if (second == std::string_view::npos) return INT_MAX;
  const std::string controllers(line.substr(first + 1, second - first - 1));
  if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) return INT_MAX;
  const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
  int least = INT_MAX;
  for (std::string_view path = line.substr(second + 1);; path = path.substr(0, path.rfind('/'))) {
    least = std::min(least, quotaOf(mount + std::string(path), controllers.empty()));
    if (path.find('/') == std::string_view::npos) return least;
  }
}

}  // namespace

std::optional<int> cpuQuota(const std::string& root) {
  const std::string groups = readSmallFile(root + "/proc/self/cgroup");
  int least = INT_MAX;
  for (size_t start = 0; start < groups.size();) {
    const size_t end = std::min(groups.find('\n', start), groups.size());
    least = std::min(least, quotaAlong(root, std::string_view(groups).substr(start, end - start)));
    start = end + 1;
  }
  return least == INT_MAX ? std::nullopt : std::optional(least);
}

int availableCpus() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(count, cpuQuota().value_or(INT_MAX)));
}

}  // namespace ingot::rt
