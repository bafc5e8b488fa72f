#include "runtime/cuda/session.h"

#include <ingot/runtime.hpp>

namespace ingot::rt::cuda {

Session::Session(const Program& program, std::span<std::byte* const> hostStates)
    : manifest_(program.manifest()),
      loaded_(*program.onDevice()),
      scope_(loaded_.device()),
      hostStates_(hostStates),
      states_(hostStates.size()),
      hostIsNewer_(hostStates.size(), 1),
      launchers_(manifest_.entries.size()) {
  if (!states_.empty())
    placeTensors(manifest_.states, [](const format::Data&) { return true; }, "the state", state_, states_);
  scope_.reset();
}

Session::~Session() {
  scope_.emplace(loaded_.device());
  if (mayBeRunning_) driver().cuEventSynchronize(finished_.get());
}

void Session::fetchState(size_t index) {
  if (hostIsNewer_[index] != 0) return;
  const Device::Scope scope(loaded_.device());
  copy(hostStates_[index], states_[index], manifest_.states[index].bytes, resources_.stream);
  wait(resources_.stream);
  stateChanged(index);
}

void Session::releaseMemory() {
  const Device::Scope scope(loaded_.device());
  if (mayBeRunning_) driver().cuEventSynchronize(finished_.get());
  for (std::unique_ptr<Launcher>& launcher : launchers_) launcher.reset();
  resources_.arena = {};
}

void Session::setStream(void* stream) {
  const Device::Scope scope(loaded_.device());
  if (!finished_) {
    void* event = nullptr;
    check(driver().cuEventCreate(&event, kUntimedEvent), "create an event");
    finished_ = Handle(event, driver().cuEventDestroy_v2);
  }
  // The calls share one arena, and the earlier stream may be gone.
  if (mayBeRunning_ && stream != resources_.stream)
    check(driver().cuEventSynchronize(finished_.get()), "finish its work");
  resources_.stream = stream;
}

void Session::uploadState(bool& mustWait) {
  for (size_t i = 0; i < states_.size(); ++i) {
    if (hostIsNewer_[i] == 0) continue;
    copy(states_[i], hostStates_[i], manifest_.states[i].bytes, resources_.stream);
    hostIsNewer_[i] = 0;
    mustWait = true;
  }
}

void Session::run(const format::Entry& entry, Schedule& schedule, Bindings& bindings, bool timed) {
  const Device::Scope scope(loaded_.device());
  std::unique_ptr<Launcher>& launcher = launchers_[&entry - manifest_.entries.data()];
  if (!launcher) launcher = std::make_unique<Launcher>(loaded_, manifest_, entry, schedule, resources_);
  bool mustWait = !finished_;
  try {
    uploadState(mustWait);
    mustWait = launcher->enqueue(bindings, timed) || mustWait;
    if (!mustWait) check(driver().cuEventRecord(finished_.get(), resources_.stream), "record an event");
  } catch (const std::exception&) {
    // Nothing may touch the caller's memory after an error.
    driver().cuStreamSynchronize(resources_.stream);
    throw;
  }
  mayBeRunning_ = !mustWait;
  if (!mustWait) return;
  wait(resources_.stream);
  launcher->raiseFault();
}

ingot_tensor Session::onHost(ingot_tensor tensor) {
  const Device::Scope scope(loaded_.device());
  if (!loaded_.device().holds(tensor.data)) return tensor;
  fetched_.reserve(runtime::byteSize(tensor));
  copy(fetched_.data(), tensor.data, runtime::byteSize(tensor), resources_.stream);
  wait(resources_.stream);
  tensor.data = fetched_.data();
  return tensor;
}

}  // namespace ingot::rt::cuda
