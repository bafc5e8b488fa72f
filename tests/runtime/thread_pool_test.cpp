#include "runtime/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <thread>
#include <vector>

namespace ingot::rt {
namespace {

using Body = std::function<void(int64_t tile, void* scratch)>;

void run(Team& team, int64_t tiles, Body body) {
  const abi::KernelCall call = {.owner = &body};
  team.run([](const abi::KernelCall* c, int64_t tile,
              void* scratch) { (*static_cast<Body*>(c->owner))(tile, scratch); },
           &call, tiles);
}

/// Whether each step ran each of its tiles once, after all of the step before, with scratch of its own.
bool stepsAreExact(int threads, int steps, size_t scratchWords = 16) {
  std::vector<int64_t> scratch(scratchWords);
  Team team(threads, scratch.data(), scratchWords * sizeof(int64_t));
  std::vector<int> before;
  std::atomic<bool> right = true;
  for (int step = 0; step < steps; ++step) {
    std::vector<int> counts((step * 7) % 23);
    run(team, std::ssize(counts), [&](int64_t tile, void* memory) {
      const std::span words(static_cast<int64_t*>(memory), scratchWords);
      words.front() = words.back() = tile;
      if (step % 64 == 0) std::this_thread::yield();
      if (std::ranges::count(before, 1) != std::ssize(before) || words.front() != tile ||
          words.back() != tile)
        right = false;
      ++counts[tile];
    });
    if (std::ranges::count(counts, 1) != std::ssize(counts)) return false;
    before = std::move(counts);
  }
  return right;
}

/// Returns only if all of the team's threads take part, since each tile waits for the others.
void meet(Team& team) {
  std::atomic<int> arrived = 0;
  run(team, team.size(), [&](int64_t, void*) {
    ++arrived;
    while (arrived < team.size()) std::this_thread::yield();
  });
}

bool workersAreAsleep() {
  return std::ranges::all_of(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& task) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    return name != "(ingot-worker)" || state == "S";
  });
}

void awaitSleep() {
  while (!workersAreAsleep()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

TEST(ThreadPool, RunsEachTileOnceWithAnyThreadCount) {
  for (const int threads : {1, 2, 3, 9}) EXPECT_TRUE(stepsAreExact(threads, 3000)) << threads;
}

TEST(ThreadPool, RunsALoneTileOnTheCaller) {
  Team team(4, nullptr, 0);
  std::thread::id runner;
  run(team, 1, [&](int64_t, void*) { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(ThreadPool, WorkersSleepWhenIdleAndWakeAgain) {
  for (int round = 0; round < 10; ++round) {
    Team team(4, nullptr, 0);
    ASSERT_EQ(team.size(), 4);
    meet(team);
    awaitSleep();
    meet(team);
  }
}

TEST(ThreadPool, StealsFromTheBackOfAStalledThreadsRange) {
  Team team(2, nullptr, 0);
  std::vector<int64_t> order;
  std::atomic<bool> stalled = false;
  std::atomic<int> done = 0;
  run(team, 8, [&](int64_t tile, void*) {
    if (tile == 4) {
      stalled = true;
      while (done < 7) std::this_thread::yield();
      // Long enough that the caller goes to sleep, and has to be woken.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    while (!stalled) std::this_thread::yield();
    order.push_back(tile);
    ++done;
  });
  EXPECT_EQ(order, (std::vector<int64_t>{0, 1, 2, 3, 7, 6, 5, 4}));
}

TEST(ThreadPool, ServesConcurrentCallersWithGrowingScratch) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&, caller] {
      for (int call = 0; call < 300; ++call) {
        if (!stepsAreExact(2 + (3 * caller), 12, 16 + (call * 20))) ++wrong;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

TEST(ThreadPool, LendsNoWorkerWhileTheProcessorsAreTaken) {
  const Team first(std::max(2, defaultThreads()), nullptr, 0);
  const Team second(2, nullptr, 0);
  EXPECT_EQ(second.size(), 1);
}

TEST(ThreadPool, StartsAfreshAfterFork) {
  ASSERT_TRUE(stepsAreExact(3, 10));
  awaitSleep();
  const pid_t child = fork();
  if (child == 0) {
    Team team(3, nullptr, 0);
    meet(team);
    _exit(team.size() == 3 && stepsAreExact(6, 100) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(stepsAreExact(3, 10));
}

}  // namespace
}  // namespace ingot::rt
