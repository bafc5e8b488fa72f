// Telling the user what a long compile is doing.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace ingot::cli {

/// Silent for the first seconds. After that it writes a line to standard error whenever the stage has
/// changed.
class Progress {
 public:
  explicit Progress(std::string subject);

  void setStage(std::string_view stage);

 private:
  void watch(const std::stop_token& stop);

  std::string subject_;
  std::string stage_ = "starting";
  std::mutex mutex_;
  std::condition_variable_any sleeper_;
  // Last, so that the thread starts after the rest exists and stops before it is destroyed.
  std::jthread watcher_;
};

}  // namespace ingot::cli
