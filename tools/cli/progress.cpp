#include "tools/cli/progress.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>

namespace ingot::cli {

Progress::Progress(std::string subject)
    : subject_(std::move(subject)), watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

void Progress::setStage(std::string_view stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage;
}

void Progress::watch(const std::stop_token& stop) {
  constexpr int kQuietSeconds = 2;
  constexpr int kRepeatSeconds = 10;
  std::unique_lock lock(mutex_);
  std::string shown;
  for (int seconds = 1;
       !sleeper_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); });
       ++seconds) {
    if (seconds < kQuietSeconds || (stage_ == shown && seconds % kRepeatSeconds != 0)) continue;
    shown = stage_;
    std::fputs(fmt::format("compiling {}: {} ({} s)\n", subject_, stage_, seconds).c_str(), stderr);
  }
}

}  // namespace ingot::cli
