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
    std::vector<void*> buffers;
    std::vector<int64_t> sizes;
    Handle graph{nullptr, nullptr};
  };

  /// The most recently used is last.
  std::vector<Entry> entries_;
};

}  // namespace ingot::rt::cuda
