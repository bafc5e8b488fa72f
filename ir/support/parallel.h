// Spreads independent jobs over the cores.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "ir/support/interruption.h"

namespace ingot {

/// Runs `job` for each number below `count`, and rethrows one of its exceptions.
inline void inParallel(size_t count, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count; i = next++) {
        pollInterruption();
        job(i);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min<size_t>(std::thread::hardware_concurrency(), count)) {
    others.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& other : others) other.get();
}

}  // namespace ingot
