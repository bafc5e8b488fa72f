// Lets the application stop a long call.
#pragma once

#include <ingot/runtime.h>

#include <ctime>

namespace ingot::rt {

class Poll {
 public:
  Poll() = default;
  Poll(ingot_poll function, void* user) : function_(function), user_(user) {}

  bool isSet() const { return function_ != nullptr; }
  void startCall() {
    if (isSet()) due_ = now() + kIntervalMilliseconds;
  }
  /// Throws Failure if it is time to ask, and the application says to stop.
  void check() {
    if (isSet() && now() >= due_) ask();
  }

 private:
  static constexpr int64_t kIntervalMilliseconds = 50;

  /// The coarse clock takes a few nanoseconds to read.
  static int64_t now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
  }
  void ask();

  ingot_poll function_ = nullptr;
  void* user_ = nullptr;
  int64_t due_ = 0;
};

}  // namespace ingot::rt
