// Runs an entry point that has branches, loops or sizes that depend on data, by calling its parts.
#pragma once

#include <vector>

#include "runtime/bindings.h"

namespace ingot::rt {

class Context;

class ControlFlow {
 public:
  ControlFlow(const Manifest& manifest, const format::Entry& entry)
      : manifest_(manifest), entry_(entry), values_(entry.valueCount) {}

  /// `outer` is prepared. Throws Failure.
  void run(Context& context, Bindings& outer);
  void releaseMemory() {
    for (Value& value : values_) value = {};
  }

 private:
  /// Keeps its memory from call to call, so a call allocates only when a size grows.
  struct Value {
    Memory memory;
    ingot_dtype dtype = INGOT_BOOL;
    std::vector<int64_t> sizes;
  };

  ingot_tensor read(const format::Buffer& buffer, Bindings& outer) const;
  void call(Context& context, size_t part, std::span<const format::Buffer> buffers, Bindings& outer);

  const Manifest& manifest_;
  const format::Entry& entry_;
  std::vector<Value> values_;
};

}  // namespace ingot::rt
