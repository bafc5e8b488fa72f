// Lets the caller of a long compile stop it.
#pragma once

#include <cstdint>
#include <functional>

namespace ingot {

/// While it lives, this thread's `pollInterruption` runs `poll` about every 50 ms. To stop the work, `poll`
/// throws something other than Error, which some callers would take for a refusal and go on.
class InterruptionScope {
 public:
  explicit InterruptionScope(std::function<void()> poll);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

 private:
  friend void pollInterruption();

  std::function<void()> poll_;
  InterruptionScope* outer_;
  int64_t due_;
};

/// Takes a few nanoseconds. Not for use under LLVM's frames, which exceptions must not cross.
void pollInterruption();

}  // namespace ingot
