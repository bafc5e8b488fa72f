// Replays a call's launches as one CUDA graph, once the same arguments have been seen twice.
#pragma once

#include <functional>
#include <vector>

#include "runtime/cuda/device.h"

namespace ingot::rt::cuda {

class Graphs {
 public:
  /// Has `stream` do what `enqueue` puts on the stream that it is given, which depends only on `buffers` and
  /// `sizes`. Throws Failure.
  void launch(std::span<void* const> buffers, std::span<const int64_t> sizes, void* stream,
              const std::function<void(void* stream)>& enqueue);

 private:
  struct Entry {
    /// The checksum of the arguments.
    uint64_t key = 0;
    /// Halved from time to time, so that it tells of the recent calls.
    uint64_t uses = 0;
    /// Only one that has a graph keeps them.
    std::vector<int64_t> arguments;
    Handle graph{nullptr, nullptr};
  };

  Entry& entryFor(uint64_t key);
  bool makeRoomFor(const Entry& entry);

  std::vector<Entry> entries_;
  std::vector<int64_t> arguments_;
  uint64_t calls_ = 0;
};

}  // namespace ingot::rt::cuda
