#include "runtime/cuda/session.h"

#include <atomic>
#include <ingot/runtime.hpp>

#include "runtime/failure.h"

namespace ingot::rt::cuda {

using abi::cuda::Notice;

Session::Session(const Program& program, std::span<std::byte* const> hostStates)
    : manifest_(program.manifest()),
      loaded_(*program.onDevice()),
      scope_(loaded_.device()),
      hostStates_(hostStates),
      states_(hostStates.size()),
      copies_(hostStates.size()) {
  requireNoFork();
  captured_.resources.isCaptured = true;
  if (!states_.empty())
    placeTensors(manifest_.states, [](const format::Data&) { return true; }, "the state", state_, states_);
  scope_.reset();
}

Session::~Session() {
  scope_.emplace(loaded_.device());
  if (mayBeRunning_) driver().cuEventSynchronize(finished_.get());
}

Session::Lane& Session::currentLane() {
  requireNoFork();
  int status = 0;
  if (stream_ != nullptr) check(driver().cuStreamIsCapturing(stream_, &status), "look at the stream");
  Lane& lane = status != 0 ? captured_ : direct_;
  // The calls share one arena, and the earlier stream may be gone.
  if (status == 0 && mayBeRunning_ && lane.resources.stream != stream_)
    check(driver().cuStreamWaitEvent(stream_, finished_.get(), 0), "order two streams");
  lane.resources.stream = stream_;
  lane.launchers.resize(manifest_.entries.size());
  return lane;
}

void* Session::streamToWaitFor() {
  if (currentLane().resources.isCaptured)
    fail(INGOT_ERROR_ARGUMENT, "the stream is being captured, so the host cannot wait for it");
  return stream_;
}

uint64_t Session::checksumOfState(size_t index) const {
  return format::checksum({hostStates_[index], manifest_.states[index].bytes});
}

bool Session::hostIsNewer(size_t index) const {
  const auto& [isNewer, fetched] = copies_[index];
  return isNewer || (fetched && *fetched != checksumOfState(index));
}

void Session::fetchState(size_t index) {
  if (hostIsNewer(index)) return;
  const Device::Scope scope(loaded_.device());
  void* stream = streamToWaitFor();
  copy(hostStates_[index], states_[index], manifest_.states[index].bytes, stream);
  wait(stream);
  copies_[index].fetched = checksumOfState(index);
}

bool Session::uploadState(void* stream) {
  bool any = false;
  for (size_t i = 0; i < states_.size(); ++i) {
    if (hostIsNewer(i)) {
      copy(states_[i], hostStates_[i], manifest_.states[i].bytes, stream);
      any = true;
    }
    copies_[i] = {.isNewer = false};
  }
  return any;
}

/// On a stream of its own, so that no capture takes the copies for part of a call.
void Session::uploadStateAside() {
  if (states_.empty()) return;
  if (mayBeRunning_) check(driver().cuEventSynchronize(finished_.get()), "finish its work");
  const Handle stream = createStream();
  if (uploadState(stream.get())) wait(stream.get());
}

void Session::shareStateWithGraphs() {
  if (captured_.launchers.empty()) return;
  const Device::Scope scope(loaded_.device());
  try {
    uploadStateAside();
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the GPU has failed, which its next use shows.
  }
}

void Session::releaseMemory() {
  const Device::Scope scope(loaded_.device());
  if (mayBeRunning_) driver().cuEventSynchronize(finished_.get());
  direct_.launchers.clear();
  direct_.resources.arena = {};
}

void Session::setStream(void* stream) {
  stream_ = stream;
  if (finished_) return;
  const Device::Scope scope(loaded_.device());
  void* notices = nullptr;
  check(driver().cuMemHostAlloc(&notices, manifest_.entries.size() * sizeof(Notice), kMappedForDevice),
        "allocate memory");
  notices_ = Handle(notices, driver().cuMemFreeHost);
  std::fill_n(static_cast<Notice*>(notices), manifest_.entries.size(), Notice());
  finished_ = createEvent(kUntimedEvent);
}

void Session::raiseNotice() {
  for (size_t i = 0; notices_ && i < manifest_.entries.size(); ++i) {
    Notice& shared = static_cast<Notice*>(notices_.get())[i];
    const std::atomic_ref check(shared.fault.check);
    if (check.load() == 0) continue;
    const Notice notice = shared;
    check.store(0);
    try {
      raiseFault(manifest_, manifest_.entries[i], notice.step, notice.fault);
    } catch (const Failure& failure) {
      fail(failure.status, "an earlier call failed on the GPU: %s", failure.what());
    }
  }
}

void Session::run(const format::Entry& entry, Schedule& schedule, Bindings& bindings, bool timed) {
  const Device::Scope scope(loaded_.device());
  auto& [resources, launchers] = currentLane();
  raiseNotice();
  const size_t index = &entry - manifest_.entries.data();
  std::unique_ptr<Launcher>& launcher = launchers[index];
  if (!launcher) launcher = std::make_unique<Launcher>(loaded_, manifest_, entry, schedule, resources);
  // What follows one part of a program with control flow depends on whether it failed.
  Notice* notice = finished_ && entry.kind == format::Entry::Kind::Public
                       ? static_cast<Notice*>(notices_.get()) + index
                       : nullptr;
  if (resources.isCaptured) {
    uploadStateAside();
    launcher->enqueue(bindings, timed, notice);
    return;
  }
  bool mustWait = false;
  try {
    // The host's copy may change again as soon as the call returns.
    if (uploadState(stream_)) notice = nullptr;
    mustWait = launcher->enqueue(bindings, timed, notice);
    if (!mustWait) check(driver().cuEventRecord(finished_.get(), stream_), "record an event");
  } catch (const std::exception&) {
    // Nothing may touch the caller's memory after an error.
    driver().cuStreamSynchronize(stream_);
    throw;
  }
  mayBeRunning_ = !mustWait;
  if (!mustWait) return;
  wait(stream_);
  raiseNotice();
  launcher->raiseFault();
}

void Session::finish() {
  const Device::Scope scope(loaded_.device());
  wait(streamToWaitFor());
  mayBeRunning_ = false;
  raiseNotice();
}

ingot_tensor Session::onHost(ingot_tensor tensor) {
  const Device::Scope scope(loaded_.device());
  if (!loaded_.device().holds(tensor.data)) return tensor;
  fetched_.reserve(runtime::byteSize(tensor));
  void* stream = streamToWaitFor();
  copy(fetched_.data(), tensor.data, runtime::byteSize(tensor), stream);
  wait(stream);
  tensor.data = fetched_.data();
  return tensor;
}

}  // namespace ingot::rt::cuda
