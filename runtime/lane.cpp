#include "runtime/lane.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>

#include "runtime/processor.h"

namespace ingot::rt {
namespace {

using Clock = std::chrono::steady_clock;

/// Covers the gaps between short steps, when a system call would cost more than the wait.
constexpr std::chrono::microseconds kSpinTime{20};
/// Covers uneven tiles and the gaps between calls in a loop. A wake-up takes some tens of microseconds, which
/// is small beside any longer wait.
constexpr std::chrono::microseconds kYieldTime{1000};
constexpr int kSpinsPerClockRead = 32;

}  // namespace

uint32_t Signal::wait(uint32_t old) {
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{}; waited < kYieldTime; waited = Clock::now() - start) {
    if (waited > kSpinTime) sched_yield();
    for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
      const uint32_t now = value.load(std::memory_order_acquire);
      if (now != old) return now;
      relax();
    }
  }
  for (;;) {
    asleep_.store(1);
    const uint32_t now = value.load();
    if (now != old) {
      asleep_.store(0);
      return now;
    }
    syscall(SYS_futex, &asleep_, FUTEX_WAIT_PRIVATE, 1, nullptr, nullptr, 0);
  }
}

void Signal::wake() { syscall(SYS_futex, &asleep_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0); }

}  // namespace ingot::rt
