// Compiled code that the compiler itself runs, to calibrate or to tune.
#pragma once

#include <ingot/runtime.hpp>

#include "compiler/artifact/contents.h"
#include "compiler/files/tensor_file.h"

namespace ingot {

class Trial {
 public:
  explicit Trial(const artifact::Contents& contents);

  void select(const std::string& entry);
  /// Takes contiguous inputs, by position where they have no names, and leaves them as they are. The results
  /// last until the next call.
  std::vector<Tensor> run(const NamedTensors& inputs);

  runtime::Context context;

 private:
  const ingot_entry_info* entry_;
};

}  // namespace ingot
