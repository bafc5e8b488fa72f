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

}  // namespace ingot::loop
