// Getting the tensors that a program takes, from a file or from a seed.
#pragma once

#include <ingot/runtime.h>

#include <string>
#include <vector>

#include "compiler/files/tensor_file.h"
#include "ir/graph/graph.h"

namespace ingot::cli {

struct Signature {
  struct Input {
    std::string name;
    /// Nothing where a graph does not annotate the input.
    std::optional<TensorMeta> type;
    /// The value of an input that is a size rather than a tensor.
    std::optional<Sym> value;
  };
  std::vector<Input> inputs;
  std::vector<Guard> guards;

  static Signature of(const Graph& graph);
  static Signature of(const ingot_entry_info& entry);
};

/// In the signature's order. Throws Error for wrong names, dtypes, ranks and fixed sizes, so that these need
/// not wait for a compile. `path` may be empty if there are no inputs.
NamedTensors readInputs(const std::string& path, const Signature& signature);

/// Gives the inputs that have no annotation the dtypes and sizes of `inputs`, which are in their order.
void annotateInputs(Graph& graph, const NamedTensors& inputs);

/// Picks small values for symbolic sizes that meet the guards.
NamedTensors seededInputs(uint64_t seed, const Signature& signature);

}  // namespace ingot::cli
