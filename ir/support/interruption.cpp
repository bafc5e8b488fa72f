#include "ir/support/interruption.h"

#include <ctime>
#include <utility>

namespace ingot {
namespace {

constexpr int64_t kIntervalMilliseconds = 50;

// Ambient, because the polls are in the constructors of nodes and expressions, which every pass calls, and
// because only the thread that Python called may run its signal handlers.
thread_local InterruptionScope* innermost = nullptr;

int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
}

}  // namespace

InterruptionScope::InterruptionScope(std::function<void()> poll)
    : poll_(std::move(poll)), outer_(std::exchange(innermost, this)), due_(now() + kIntervalMilliseconds) {}

InterruptionScope::~InterruptionScope() { innermost = outer_; }

void pollInterruption() {
  InterruptionScope* scope = innermost;
  if (scope == nullptr || now() < scope->due_) return;
  scope->poll_();
  scope->due_ = now() + kIntervalMilliseconds;
}

}  // namespace ingot
