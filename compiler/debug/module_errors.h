// Which modules of a quantized model lose the most.
#pragma once

#include "compiler/debug/runner.h"

namespace ingot::debug {

struct ModuleError {
  /// The node's name where the graph records no module.
  std::string module;
  std::string node;
  SourceInfo source;
  /// As `relativeNoise` gives it.
  double error = 0;
  /// For the error of quantizing the node's value rather than of computing it, the module that reads the
  /// result.
  std::optional<std::string> quantizedFor;
};

/// The largest error first. Each module runs on the reference's values, so its error is its own and not what
/// earlier ones handed it. Modules are paired by their paths.
std::vector<ModuleError> rankModules(const Graph& quantized, const Graph& reference,
                                     const NamedTensors& inputs, const Runner& runner);

}  // namespace ingot::debug
