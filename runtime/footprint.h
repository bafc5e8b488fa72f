// Decides when a context gives back the memory that a large call took.
#pragma once

#include <algorithm>

#include "runtime/memory.h"

namespace ingot::rt {

/// The first much smaller call is enough. Each time that proves hasty it waits for four times as many, so
/// large and small calls that alternate soon stop paying for fresh pages.
class Footprint {
 public:
  void use(size_t bytes) { current_ = std::max(current_, bytes); }

  /// Ends a call. Returns whether to release the memory now.
  bool endCall() {
    const size_t used = std::exchange(current_, 0);
    if (released_ != 0 && !isOversized(released_, used)) {
      patience_ = std::min(4 * patience_, kMostPatience);
      released_ = 0;
    }
    held_ = std::max(held_, used);
    smallCalls_ = isOversized(held_, used) ? smallCalls_ + 1 : 0;
    if (smallCalls_ < patience_) return false;
    released_ = std::exchange(held_, 0);
    return true;
  }

  /// Returns whether enough is held to release.
  bool reset() {
    if (!isOversized(std::max(held_, current_), 0)) return false;
    held_ = current_ = 0;
    return true;
  }

 private:
  static constexpr int kMostPatience = 64;

  size_t current_ = 0;
  size_t held_ = 0;
  size_t released_ = 0;
  int smallCalls_ = 0;
  int patience_ = 1;
};

}  // namespace ingot::rt
