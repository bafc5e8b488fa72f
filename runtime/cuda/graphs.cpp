#include "runtime/cuda/graphs.h"

#include "runtime/failure.h"

namespace ingot::rt::cuda {
namespace {

/// Enough for a caller that alternates between a few buffers or sizes.
constexpr size_t kMostEntries = 8;

/// On a stream of its own, because the default one cannot be captured.
Handle capture(const std::function<void(void* stream)>& enqueue) {
  const Driver& api = driver();
  void* made = nullptr;
  check(api.cuStreamCreate(&made, kNonBlockingStream), "create a stream");
  const Handle stream(made, api.cuStreamDestroy_v2);
  check(api.cuStreamBeginCapture_v2(stream.get(), kCaptureThisThread), "capture a graph");
  made = nullptr;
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

void Graphs::launch(std::span<void* const> buffers, std::span<const int64_t> sizes, void* stream,
                    const std::function<void(void* stream)>& enqueue) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return std::ranges::equal(entry.buffers, buffers) && std::ranges::equal(entry.sizes, sizes);
  });
  if (found == entries_.end()) {
    // This also has the driver and the library load their code, which they may not do during a capture.
    enqueue(stream);
    if (entries_.size() == kMostEntries) entries_.erase(entries_.begin());
    entries_.push_back({{buffers.begin(), buffers.end()}, {sizes.begin(), sizes.end()}});
    return;
  }
  std::rotate(found, found + 1, entries_.end());
  Entry& entry = entries_.back();
  try {
    if (!entry.graph) entry.graph = capture(enqueue);
  } catch (const Failure&) {
    // Another thread spoils a capture by waiting for the whole device. Any other failure will recur here.
    enqueue(stream);
    return;
  }
  check(driver().cuGraphLaunch(entry.graph.get(), stream), "launch a graph");
}

}  // namespace ingot::rt::cuda
