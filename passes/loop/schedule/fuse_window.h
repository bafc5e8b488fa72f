// A convolution and the depthwise convolution or pooling after it, as one kernel.
#pragma once

#include <optional>
#include <span>

#include "ir/loop/program.h"
#include "ir/loop/target.h"

namespace ingot::loop {

struct FusedWindow {
  /// The contraction comes first. The shared axes pick a strip of rows and a group of channels, whose
  /// intermediate values stay in a thread's own memory.
  Kernel kernel;
  /// How many nests it replaces.
  size_t length = 0;
};

/// How many nests read and write a buffer.
struct UseCount {
  size_t readers = 0;
  size_t writers = 0;
};

/// `nests` are a packed program's from some position on.
std::optional<FusedWindow> fuseWindow(Program& program, std::span<const Nest> nests,
                                      std::span<const UseCount> uses, const Target& target);

}  // namespace ingot::loop
