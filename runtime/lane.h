// One thread's share of a step, and how threads wait for each other without locks.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/kernel_abi.h"

namespace ingot::rt {

/// Two cache lines, since processors fetch lines in pairs.
inline constexpr size_t kNoFalseSharing = 128;

/// A word that one thread waits on: it spins, then yields, then sleeps.
class Signal {
 public:
  std::atomic<uint32_t> value{0};

  /// Returns the new value once it differs from `old`.
  uint32_t awaitChange(uint32_t old) {
    const uint32_t now = value.load(std::memory_order_acquire);
    return now != old ? now : wait(old);
  }

  /// Follows a change of `value` that was sequentially consistent, or was followed by such a fence.
  void notify() {
    if (asleep_.load() != 0 && asleep_.exchange(0) != 0) wake();
  }

 private:
  uint32_t wait(uint32_t old);
  void wake();

  /// The futex is on this word, not on `value`: a late `notify` for an earlier change may clear it just
  /// before the thread goes to sleep, and then nobody would wake that thread.
  std::atomic<uint32_t> asleep_{0};
};

struct Work {
  abi::Kernel kernel = nullptr;
  const abi::KernelCall* call = nullptr;
  int64_t firstTile = 0;
};

/// A range of tiles. Its owner takes them from the front, and other threads from the back.
///
/// A thread reads what to run only after it has claimed a tile, and the lane is not refilled until every
/// claimed tile is done. So a thread that was descheduled for any length of time can do no harm: whatever it
/// claims belongs to the current step. Lanes are never freed, for the same reason.
class Lane {
 public:
  enum class End : uint8_t { Front, Back };

  /// The lane must be finished.
  void fill(const Work& work, uint32_t tiles) {
    work_ = work;
    unfinished_.value.store(tiles, std::memory_order_relaxed);
    unclaimed_.store(uint64_t{tiles} << kEndShift, std::memory_order_release);
  }

  /// Runs tiles until none is left to claim. `scratch()` is asked only once a tile has been claimed.
  template <typename Scratch>
  void drain(End end, Scratch scratch) {
    uint32_t done = 0;
    for (uint32_t tile = 0; claim(end, tile); ++done)
      work_.kernel(work_.call, work_.firstTile + tile, scratch());
    if (done != 0 && unfinished_.value.fetch_sub(done) == done) unfinished_.notify();
  }

  void awaitFinished() {
    for (uint32_t left = unfinished_.value.load(std::memory_order_acquire); left != 0;) {
      left = unfinished_.awaitChange(left);
    }
  }

 private:
  static constexpr unsigned kEndShift = 32;

  bool claim(End end, uint32_t& tile) {
    uint64_t range = unclaimed_.load(std::memory_order_relaxed);
    for (;;) {
      const auto first = static_cast<uint32_t>(range);
      const auto last = static_cast<uint32_t>(range >> kEndShift);
      if (first == last) return false;
      tile = end == End::Front ? first : last - 1;
      const uint64_t rest = end == End::Front ? range + 1 : range - (uint64_t{1} << kEndShift);
      if (unclaimed_.compare_exchange_weak(range, rest, std::memory_order_acquire,
                                           std::memory_order_relaxed)) {
        return true;
      }
    }
  }

  /// The first unclaimed tile in the low half, and the end of them in the high half.
  std::atomic<uint64_t> unclaimed_{0};
  Signal unfinished_;
  Work work_;
};

}  // namespace ingot::rt
