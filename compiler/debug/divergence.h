// Finding where compiled code first departs from the reference interpreter.
#pragma once

#include "compiler/debug/runner.h"
#include "compiler/driver/driver.h"

namespace ingot::debug {

struct Divergence {
  /// The first pass after which the interpreter gives other results. Empty if a kernel is to blame.
  std::string pass;
  /// The kernel and the step that compute `node` in the whole program, as a profile names them.
  std::string kernel;
  std::string step;
  /// Others that may be to blame as well, where one call takes several kernels.
  std::vector<std::string> otherKernels;
  /// The call whose value first differs. Its arguments are left out, and it has no name if no part of the
  /// graph fails by itself.
  Node node;

  /// A part of the graph that still fails, and from which no single call can be removed, with its inputs.
  Graph reproducer;
  NamedTensors inputs;
  size_t calls = 0;
};

/// The compiled graph must differ from the interpreted one on `inputs`. `options` are those that `runner`
/// compiles with.
Divergence findDivergence(const Graph& graph, const NamedTensors& inputs, const Runner& runner,
                          const CompileOptions& options, std::optional<double> tolerance = {});

}  // namespace ingot::debug
