// The weights and states that all the programs in one artifact share.
#pragma once

#include <string>

#include <map>
#include "compiler/artifact/contents.h"
#include "ir/loop/program.h"

namespace ingot {

class StoredTensors {
 public:
  explicit StoredTensors(artifact::Contents& contents) : contents_(&contents) {}

  /// Starts on another program, which reuses the weights of earlier ones that have the same bytes.
  void nextProgram();
  artifact::BufferRef weight(const loop::Buffer& buffer);
  /// The weight that the current program and its preparation both know as buffer `id`.
  artifact::BufferRef prepared(loop::BufferId id, const loop::Buffer& buffer);
  /// The name alone identifies a state. It is stored row-major.
  artifact::BufferRef state(const std::string& name, const Tensor& firstValue);

 private:
  artifact::Contents* contents_;
  /// Those of earlier programs, by their size in bytes.
  std::multimap<size_t, size_t> earlierWeights_;
  size_t indexedWeights_ = 0;
  std::map<loop::BufferId, size_t> prepared_;
};

}  // namespace ingot
