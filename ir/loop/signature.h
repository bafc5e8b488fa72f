// A kernel apart from the buffers it is run on, so that equal kernels are compiled once.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

struct Signature {
  /// Its buffers and faults are positions in the lists below.
  Kernel kernel;
  std::vector<BufferId> buffers;
  std::vector<int> faults;
  /// The size symbols that it needs.
  Shape symbols;
};

Signature signatureOf(Kernel kernel);

/// All that a kernel's code depends on.
struct Identity {
  explicit Identity(const Signature& signature);
  bool operator==(const Identity&) const = default;

  /// Without the names that say where it came from.
  Kernel kernel;
  /// The range of each occurrence of a symbol or an index. Syms compare by name, but code relies on ranges.
  std::vector<Range> ranges;
};

struct IdentityHash {
  size_t operator()(const Identity& identity) const;
};

}  // namespace ingot::loop
