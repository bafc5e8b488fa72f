#include "runtime/cpu_share.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace ingot::rt {
namespace {

std::optional<int> quotaWith(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "ingot-cgroup-" + std::to_string(getpid());
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const std::optional<int> quota = cpuQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuShare, TakesTheTightestAncestorAndRoundsUp) {
  EXPECT_EQ(quotaWith({{"proc/self/cgroup", "0::/a/b/c\n"},
                       {"sys/fs/cgroup/a/b/c/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"},
                       {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"}}),
            3);
}

TEST(CpuShare, ReadsVersionOneInAContainerThatSeesItsGroupAsTheRoot) {
  EXPECT_EQ(quotaWith({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CpuShare, FindsNoQuotaWhereNoneIsSet) {
  EXPECT_EQ(quotaWith({}), std::nullopt);
  EXPECT_EQ(quotaWith({{"proc/self/cgroup", "nonsense\n0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
}

TEST(CpuShare, FollowsAffinity) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(availableCpus(), 1);
  sched_setaffinity(0, sizeof before, &before);
}

}  // namespace
}  // namespace ingot::rt
