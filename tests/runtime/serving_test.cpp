// The runtime under a server's load. `tools/dev tsan` runs this file under ThreadSanitizer too.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <latch>
#include <numeric>
#include <thread>

#include "tests/runtime/handmade.h"

namespace ingot::test {
namespace {

using runtime::Context;
using runtime::Program;

constexpr int kThreads = 8;

/// Whether addTwice, with these sums of its weights, is right for that many rows.
bool addsRightly(Context& context, int64_t rows, std::array<float, 2> added = {11, 22}) {
  std::array<float, 64> x{};
  std::iota(x.begin(), x.end(), static_cast<float>(rows));
  const std::array<int64_t, 2> sizes = {rows, 2};
  context.bindInput(0, {x.data(), INGOT_F32, sizes.size(), sizes.data()});
  context.run();
  const auto* out = static_cast<const float*>(context.output(0).data);
  for (int64_t i = 0; i < 2 * rows; ++i) {
    if (out[i] != x[i] + added[i % 2]) return false;
  }
  return true;
}

int64_t countWorkers() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& task) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    return name == "ingot-worker";
  });
}

/// The exit status of `body` in a forked child.
int inChild(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int64_t heapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

TEST(Serving, EightThreadsGetExactResultsAndMemoryStaysFlat) {
  constexpr int kCallsOfEach = 100000;
  const Program program = artifact::load(addTwice());
  std::atomic<int> wrong = 0;
  std::latch warm(kThreads);
  std::latch measured(1);
  std::latch done(kThreads);
  std::latch measuredAgain(1);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      Context context(program);
      // More than the processors, so that some calls borrow workers however busy those are.
      context.setThreads(thread == 0 ? 2 * kThreads : 0);
      for (int call = 0; call < kCallsOfEach; ++call) {
        if (call == 1000) {
          warm.count_down();
          measured.wait();
        }
        if (!addsRightly(context, thread == 0 && call % 64 != 0 ? 1 : 32 - ((call + thread) % 32))) ++wrong;
      }
      done.count_down();
      measuredAgain.wait();
    });
  }
  warm.wait();
  const int64_t before = heapBytes();
  measured.count_down();
  done.wait();
  const int64_t after = heapBytes();
  measuredAgain.count_down();
  EXPECT_EQ(wrong, 0);
  // The pool may still gain a few workers. A leak of one byte a call would be six times as much.
  EXPECT_LT(after - before, 128 * 1024);
}

TEST(Serving, ProgramsAndContextsComeAndGoWhileOthersRun) {
  std::atomic<int> wrong = 0;
  const std::vector<std::byte> bytes = artifact::serialize(addTwice());
  const Program shared = Program::fromMemory(bytes);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&] {
      for (int round = 0; round < 50; ++round) {
        Context context(round % 2 == 0 ? shared : Program::fromMemory(bytes));
        context.setThreads(1 + (round % 12));
        if (!addsRightly(context, 32)) ++wrong;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Serving, TwoProgramsShareOnePool) {
  artifact::Contents other = addTwice();
  other.weights[1] = floats("second", {100, 200});
  // A child, because its pool starts empty.
  const int workers = inChild([&] {
    Context first(artifact::load(addTwice()));
    Context second(artifact::load(other));
    first.setThreads(4);
    second.setThreads(4);
    if (!addsRightly(first, 32) || !addsRightly(second, 32, {101, 202})) return 0;
    return static_cast<int>(countWorkers());
  });
  EXPECT_EQ(workers, 3);
}

TEST(Serving, AChildForkedDuringOtherThreadsCallsWorks) {
  const Program program = artifact::load(addTwice());
  Context idle(program);
  idle.setThreads(3);
  ASSERT_TRUE(addsRightly(idle, 32));
  std::latch started(1);
  const std::jthread busy([&](const std::stop_token& stop) {
    Context context(program);
    context.setThreads(3);
    addsRightly(context, 32);
    started.count_down();
    while (!stop.stop_requested()) addsRightly(context, 32);
  });
  started.wait();
  for (int round = 0; round < 10; ++round)
    EXPECT_EQ(inChild([&] { return addsRightly(idle, 32) ? 0 : 1; }), 0);
}

}  // namespace
}  // namespace ingot::test
