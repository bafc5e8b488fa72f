// PyTorch's serialized pytree specs, which say how a caller nests the graph's flat inputs and outputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/formats/json/json.h"
#include "ir/graph/graph.h"

namespace ingot::pt2 {

struct InputNesting {
  /// For CallingConvention.
  std::string tree;
  /// The leaves by the paths that guards use, from a parameter's name down.
  std::map<std::vector<std::string>, Arg> leavesByPath;
};

struct OutputNesting {
  std::string tree;
  /// One for each leaf: "out.logits".
  std::vector<std::string> names;
};

/// `module` is the GraphModule. A leaf is a node, or the constant that export froze.
InputNesting readInputNesting(const Json& module, const Args& leaves);
OutputNesting readOutputNesting(const Json& module, const Args& leaves);

}  // namespace ingot::pt2
