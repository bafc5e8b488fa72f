#include "runtime/cuda/graphs.h"

#include "runtime/failure.h"

namespace ingot::rt::cuda {
namespace {

constexpr ptrdiff_t kMostGraphs = 128;
constexpr size_t kMostEntries = 1024;
constexpr uint64_t kCallsBetweenHalvings = 16 * kMostEntries;

/// On a stream of its own, because the default one cannot be captured.
Handle capture(const std::function<void(void* stream)>& enqueue) {
  const Driver& api = driver();
  const Handle stream = createStream();
  check(api.cuStreamBeginCapture_v2(stream.get(), kCaptureThisThread), "capture a graph");
  void* made = nullptr;
  try {
    enqueue(stream.get());
  } catch (const std::exception&) {
    if (api.cuStreamEndCapture(stream.get(), &made) == 0) api.cuGraphDestroy(made);
    throw;
  }
  check(api.cuStreamEndCapture(stream.get(), &made), "capture a graph");
  const Handle graph(made, api.cuGraphDestroy);
  check(api.cuGraphInstantiateWithFlags(&made, graph.get(), 0), "instantiate a graph");
  return {made, api.cuGraphExecDestroy};
}

}  // namespace

Graphs::Entry& Graphs::entryFor(uint64_t key) {
  if (++calls_ % kCallsBetweenHalvings == 0) {
    for (Entry& entry : entries_) entry.uses /= 2;
  }
  if (const auto found = std::ranges::find(entries_, key, &Entry::key); found != entries_.end())
    return *found;
  if (entries_.size() == kMostEntries) {
    entries_.erase(std::ranges::min_element(
        entries_, {}, [](const Entry& entry) { return entry.graph ? UINT64_MAX : entry.uses; }));
  }
  return entries_.emplace_back(Entry{.key = key});
}

/// A capture costs several launches, so a graph gives way only to arguments that are clearly more common.
bool Graphs::makeRoomFor(const Entry& entry) {
  if (std::ranges::count_if(entries_, [](const Entry& each) { return each.graph != nullptr; }) < kMostGraphs)
    return true;
  Entry& rarest = *std::ranges::min_element(
      entries_, {}, [](const Entry& each) { return each.graph ? each.uses : UINT64_MAX; });
  if (entry.uses <= (2 * rarest.uses) + 2) return false;
  rarest = {.key = rarest.key, .uses = rarest.uses};
  return true;
}

void Graphs::launch(std::span<void* const> buffers, std::span<const int64_t> sizes, void* stream,
                    const std::function<void(void* stream)>& enqueue) {
  arguments_.assign(sizes.begin(), sizes.end());
  for (void* const buffer : buffers) arguments_.push_back(reinterpret_cast<intptr_t>(buffer));
  Entry& entry = entryFor(format::checksum(std::as_bytes(std::span(arguments_))));
  // The first call has the driver and the library load their code.
  if (++entry.uses > 1 && !entry.graph && makeRoomFor(entry)) {
    try {
      entry.arguments = arguments_;
      entry.graph = capture(enqueue);
    } catch (const Failure&) {
      // Another thread spoils a capture by waiting for the whole device. Any other failure will recur below.
      entry = {.key = entry.key};
    }
  }
  if (entry.graph && entry.arguments == arguments_) {
    check(driver().cuGraphLaunch(entry.graph.get(), stream), "launch a graph");
  } else {
    enqueue(stream);
  }
}

}  // namespace ingot::rt::cuda
