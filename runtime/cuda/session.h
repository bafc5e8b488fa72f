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
  void stateChanged(size_t index) { hostIsNewer_[index] = 1; }
  /// Brings the host's copy up to date. The caller may then change it.
  void fetchState(size_t index);

  /// Frees the arena and the copies of inputs and outputs. It does not throw.
  void releaseMemory();
  void setStream(void* stream);
  void run(const format::Entry& entry, Schedule& schedule, Bindings& bindings, bool timed);
  /// `tensor`, or a copy on the host that lasts until the next one.
  ingot_tensor onHost(ingot_tensor tensor);

 private:
  void uploadState(bool& mustWait);

  const Manifest& manifest_;
  const Loaded& loaded_;
  /// Set while the members below are made and destroyed.
  std::optional<Device::Scope> scope_;
  Resources resources_;
  DeviceMemory state_;
  std::span<std::byte* const> hostStates_;
  std::vector<std::byte*> states_;
  std::vector<char> hostIsNewer_;
  /// For each entry point that has run.
  std::vector<std::unique_ptr<Launcher>> launchers_;
  Memory fetched_;
  /// Marks the end of a call that did not wait. Waiting for the whole device would spoil other threads'
  /// captures. Null until a stream is set.
  Handle finished_{nullptr, nullptr};
  /// Whether a call has returned without waiting.
  bool mayBeRunning_ = false;
};

}  // namespace ingot::rt::cuda
