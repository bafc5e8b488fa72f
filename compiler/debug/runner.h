// Running graphs again and again from the same start.
#pragma once

#include "compiler/files/tensor_file.h"
#include "ir/graph/graph.h"
#include "ir/reference/interpreter.h"

namespace ingot::debug {

/// Both ways of running give the same names to the same results.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Neither changes the inputs or the graph's state.
  NamedTensors compiled(const Graph& graph, const NamedTensors& inputs) const;
  /// The observer's nodes belong to a copy of the graph.
  NamedTensors interpreted(const Graph& graph, const NamedTensors& inputs,
                           const Observer& observer = nullptr) const;

 private:
  virtual NamedTensors compileAndRun(const Graph& graph, const NamedTensors& inputs) const = 0;
  virtual NamedTensors interpretInPlace(Graph graph, const NamedTensors& inputs,
                                        const Observer& observer) const = 0;
};

}  // namespace ingot::debug
