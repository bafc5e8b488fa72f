// A graph's calling convention as PyTorch's serialized pytree specs.
#pragma once

#include "ir/graph/graph.h"

namespace ingot::pt2 {

/// An input or a result by its name, or else a constant.
struct Leaf {
  std::string name;
  Arg constant;
};

struct Convention {
  std::vector<Leaf> inputs;
  std::vector<Leaf> results;
  /// A ModuleCallSignature, and the fields of the named tuples in it.
  std::string signature;
  std::string namedTuples;
};

/// A graph without trees takes its inputs by position, and returns its one result or a tuple.
Convention describeConvention(const Graph& graph);

}  // namespace ingot::pt2
