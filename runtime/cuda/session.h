// What a context keeps on a GPU. Whatever can fail throws Failure.
#pragma once

#include "runtime/cuda/launcher.h"

namespace ingot::rt::cuda {

/// The context's own state tensors are the host's copies of those here.
class Session {
 public:
  Session(const Program& program, std::span<std::byte* const> hostStates);
  ~Session();

  std::span<std::byte* const> states() const { return states_; }
  /// The host's copy has been given a new value, which the next call uploads.
  void stateChanged(size_t index) { copies_[index].isNewer = true; }
  /// Brings the host's copy up to date. The caller may then change it.
  void fetchState(size_t index);
  /// Uploads such values now if the application has graphs that could run without a call. It does not throw.
  void shareStateWithGraphs();

  /// Frees the arena and the copies of inputs and outputs. It does not throw.
  void releaseMemory();
  void setStream(void* stream);
  void run(const format::Entry& entry, Schedule& schedule, Bindings& bindings, bool timed);
  /// Waits for the calls so far, and throws the first failure that has not been reported.
  void finish();
  /// `tensor`, or a copy on the host that lasts until the next one.
  ingot_tensor onHost(ingot_tensor tensor);

 private:
  /// Calls that the application captures have memory of their own.
  struct Lane {
    Resources resources;
    /// For each entry point that has run.
    std::vector<std::unique_ptr<Launcher>> launchers;
  };

  struct HostCopy {
    bool isNewer = true;
    /// Its checksum, if it has been handed out since the last call.
    std::optional<uint64_t> fetched;
  };

  Lane& currentLane();
  /// The stream, behind all earlier calls, for work that the host waits for.
  void* streamToWaitFor();
  uint64_t checksumOfState(size_t index) const;
  bool hostIsNewer(size_t index) const;
  /// Returns whether there was any.
  bool uploadState(void* stream);
  void uploadStateAside();
  void raiseNotice();

  const Manifest& manifest_;
  const Loaded& loaded_;
  /// Set while the members below are made and destroyed.
  std::optional<Device::Scope> scope_;
  Lane direct_;
  Lane captured_;
  DeviceMemory state_;
  std::span<std::byte* const> hostStates_;
  std::vector<std::byte*> states_;
  std::vector<HostCopy> copies_;
  Memory fetched_;
  void* stream_ = nullptr;
  /// Marks the end of a call that did not wait. Waiting for the whole device would spoil other threads'
  /// captures. Null until a stream is set.
  Handle finished_{nullptr, nullptr};
  /// One for each entry point, in memory that both sides reach. Null until a stream is set.
  Handle notices_{nullptr, nullptr};
  /// Whether a call has returned without waiting.
  bool mayBeRunning_ = false;
};

}  // namespace ingot::rt::cuda
