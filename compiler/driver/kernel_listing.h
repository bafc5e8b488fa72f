// The kernels that a graph compiles to, each with the nodes that it came from.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/driver/driver.h"

namespace ingot {

struct KernelListing {
  struct Step {
    /// As the artifact and its profile name the step and its kernel.
    std::string label;
    std::string kernel;
    /// As `nodesOfKernels` gives them.
    std::vector<const Node*> nodes;
    std::string loops;
  };
  /// In the order of the artifact's kernel steps.
  std::vector<Step> steps;
  /// By kernel name. Equal steps share a kernel, and a host call has none.
  std::map<std::string, std::string> code;
};

/// `marked` comes from `markOrigins`, and the listing points into it. Code is generated only if `code` names
/// a stage after the loops.
KernelListing listKernels(const Graph& marked, const CompileOptions& options = {},
                          EmitStage code = EmitStage::Loops);

}  // namespace ingot
