// The worker threads that all programs in a process share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/kernel_abi.h"

namespace ingot::rt {

inline constexpr int kMaxThreads = 512;

/// What affinity and quota allowed when the process, or its fork, first asked.
int defaultThreads();

/// Starts a thread that takes none of the application's signals. Returns false if the system refuses.
bool startDetached(void* (*body)(void*), void* argument, const char* name);

class Pool;
struct Roster;

/// The calling thread and the workers that it borrows for one call. It gets fewer than it asks for when other
/// calls are keeping the processors busy, and never waits for one.
class Team {
 public:
  /// `threads` counts the caller, whose `scratch` holds `scratchBytes`. For one thread the pool is not used.
  Team(int threads, void* scratch, size_t scratchBytes) : scratch_(scratch) {
    if (threads > 1) recruit(threads, scratchBytes);
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    if (pool_ != nullptr) disband();
  }

  int size() const { return size_; }

  /// Returns when tiles [first, end) are done, and what they wrote is visible to the next step on any thread.
  void run(abi::Kernel kernel, const abi::KernelCall* call, int64_t end, int64_t first = 0) {
    if (end - first > 1 && size_ > 1) {
      share(kernel, call, first, end);
    } else {
      for (int64_t tile = first; tile < end; ++tile) kernel(call, tile, scratch_);
    }
  }

 private:
  void recruit(int threads, size_t scratchBytes);
  void disband();
  void share(abi::Kernel kernel, const abi::KernelCall* call, int64_t first, int64_t end);

  void* scratch_;
  int size_ = 1;
  Pool* pool_ = nullptr;
  Roster* roster_ = nullptr;
};

}  // namespace ingot::rt
