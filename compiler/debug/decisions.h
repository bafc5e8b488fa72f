// Calls that can turn a difference in rounding into any difference: topk, a comparison, floor.
#pragma once

#include "compiler/debug/comparison.h"
#include "compiler/debug/runner.h"

namespace ingot::debug {

/// Whether the call's result jumps where a float operand passes some value.
bool isDecision(const Node& node);

struct CloseCall {
  /// The first decision that went the other way. Its arguments are left out.
  Node node;
  /// The compiled results against those that the interpreter gives if it decides on the compiled operands.
  std::vector<Comparison> outputs;
};

/// For compiled `results` that differ from the interpreter's. Nothing unless each decision's operands agree,
/// and the results do too once the interpreter takes those operands from the compiled code.
std::optional<CloseCall> findCloseCall(const Graph& graph, const NamedTensors& inputs,
                                       const NamedTensors& results, const Runner& runner,
                                       std::optional<double> tolerance = {});

}  // namespace ingot::debug
