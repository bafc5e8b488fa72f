// The weights and states that all the programs in one artifact share.
#pragma once

#include <string>

#include "compiler/artifact/contents.h"

namespace ingot {

class StoredTensors {
 public:
  explicit StoredTensors(artifact::Contents& contents) : contents_(&contents) {}

  /// Starts on another program, which reuses the weights of earlier ones that have the same bytes.
  void nextProgram() { earlierWeights_ = contents_->weights.size(); }
  /// `data` is contiguous.
  artifact::BufferRef weight(const std::string& name, const Tensor& data);
  /// The name alone identifies a state. It is stored row-major.
  artifact::BufferRef state(const std::string& name, const Tensor& firstValue);

 private:
  artifact::Contents* contents_;
  size_t earlierWeights_ = 0;
};

}  // namespace ingot
