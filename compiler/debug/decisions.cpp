#include "compiler/debug/decisions.h"

#include <algorithm>
#include <array>

#include "compiler/files/strided_copy.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/support/error.h"
#include "passes/analysis/graph_copier.h"
#include "passes/analysis/origins.h"
#include "passes/aten/passes.h"
#include "passes/normalize/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::debug {
namespace {

constexpr std::string_view kProbePrefix = "probed_operand";

bool isFloatTensor(const Annotation& value) {
  return value.kind == Annotation::Kind::Tensor && isFloat(value.tensor.dtype);
}

/// Those that give floats of their operand's type, and the functions of prim.map that they come down to.
bool isStepFunction(const Node& node) {
  static constexpr auto kNames = std::to_array<std::string_view>({"floor",
                                                                  "ceil",
                                                                  "trunc",
                                                                  "fix",
                                                                  "round",
                                                                  "frac",
                                                                  "sign",
                                                                  "sgn",
                                                                  "copysign",
                                                                  "heaviside",
                                                                  "floor_divide",
                                                                  "remainder",
                                                                  "fmod",
                                                                  "rem",
                                                                  "threshold",
                                                                  "hardshrink",
                                                                  "atan2",
                                                                  "arctan2",
                                                                  "angle",
                                                                  "histc",
                                                                  "mode",
                                                                  "eq",
                                                                  "ne",
                                                                  "lt",
                                                                  "le",
                                                                  "gt",
                                                                  "ge",
                                                                  "grid_sampler",
                                                                  "grid_sampler_2d",
                                                                  "grid_sampler_3d",
                                                                  "bernoulli"});
  std::string_view name = std::string_view(node.target).substr(node.target.find('.') + 1);
  if (name == "map" && !node.args.empty() && node.args[0].is<std::string>()) name = node.args[0].toString();
  if (name.ends_with("_mode") || name.starts_with("fake_quantize")) return true;
  name = name.substr(0, name.find('.'));
  if (name.ends_with('_')) name.remove_suffix(1);
  return std::ranges::count(kNames, name) > 0;
}

bool isCoarserThan(DType operand, const Annotation& result) {
  if (result.kind == Annotation::Kind::Tensor)
    return !isFloat(result.tensor.dtype) || byteSize(result.tensor.dtype) < byteSize(operand);
  return std::ranges::any_of(result.items,
                             [&](const Annotation& item) { return isCoarserThan(operand, item); });
}

/// Gives each decision copies of its computed operands, and returns those too.
Graph withProbes(const Graph& graph) {
  GraphCopier copier(graph);
  copier.result.convention = {};
  Args probes;
  for (const auto& node : graph.nodes()) {
    Node copy = *node;
    if (node->kind == Node::Kind::Output) copy.args.insert(copy.args.end(), probes.begin(), probes.end());
    const bool decides = isDecision(*node);
    copy.replaceInputs([&](Node* input) {
      if (!decides || input->kind != Node::Kind::CallFunction || !isFloatTensor(input->annotation))
        return input;
      Node* probe = copier.result.append({.name = std::string(kProbePrefix),
                                          .target = "aten.clone.default",
                                          .args = {copier.copyOf(input)},
                                          .source = node->source});
      copier.result.outputs.push_back({.name = probe->name});
      probes.emplace_back(probe);
      return probe;
    });
    copier.copy(*node, std::move(copy));
  }
  return std::move(copier.result);
}

/// Keeps the results of the decisions, in order and under their origins.
void noteDecision(const Node& node, const Arg& value, NamedTensors& decisions) {
  bool isProbed = false;
  node.forEachInput([&](const Node* input) { isProbed = isProbed || input->name.starts_with(kProbePrefix); });
  if (isProbed)
    forEachTensor(value,
                  [&](const Tensor& tensor) { decisions.push_back({node.source.origin, copyOf(tensor)}); });
}

}  // namespace

bool isDecision(const Node& node) {
  if (node.kind != Node::Kind::CallFunction) return false;
  bool found = false;
  node.forEachInput([&](const Node* input) {
    found = found || (isFloatTensor(input->annotation) &&
                      (isStepFunction(node) || isCoarserThan(input->meta().dtype, node.annotation)));
  });
  return found;
}

std::optional<CloseCall> findCloseCall(const Graph& graph, const NamedTensors& inputs,
                                       const NamedTensors& results, const Runner& runner,
                                       std::optional<double> tolerance) {
  const Graph marked = markOrigins(graph);
  const Graph functional = removeDeadCode(functionalize(aten::removeWrites(marked)));
  const Graph probed = withProbes(functional);
  if (probed.outputs.size() == functional.outputs.size()) return std::nullopt;
  const NamedTensors compiled = runner.compiled(probed, inputs);
  // Probes keep kernels from fusing, which might hide a fault.
  if (!allPass(compare(compiled, results, tolerance))) return std::nullopt;

  bool operandsAgree = true;
  NamedTensors followed;
  const NamedTensors expected = runner.interpreted(probed, inputs, [&](const Node& node, const Arg& value) {
    noteDecision(node, value, followed);
    const auto operand = std::ranges::find(compiled, node.name, &NamedTensor::name);
    if (!node.name.starts_with(kProbePrefix) || operand == compiled.end()) return;
    operandsAgree = operandsAgree && allPass(compare({*operand}, {{node.name, value.toTensor()}}, tolerance));
    if (operandsAgree) copyElements(operand->tensor, value.toTensor());
  });
  CloseCall found;
  for (const Comparison& output : compare(results, expected, tolerance)) {
    if (!output.name.starts_with(kProbePrefix)) found.outputs.push_back(output);
  }
  if (!operandsAgree || !allPass(found.outputs)) return std::nullopt;

  NamedTensors own;
  runner.interpreted(probed, inputs,
                     [&](const Node& node, const Arg& value) { noteDecision(node, value, own); });
  const auto first = std::ranges::mismatch(own, followed, [&](const NamedTensor& a, const NamedTensor& b) {
                       return allPass(compare({a}, {b}, tolerance));
                     }).in1;
  if (first == own.end()) return std::nullopt;
  for (const auto& node : marked.nodes()) {
    if (node->source.origin == first->name)
      found.node = {.name = node->name, .target = node->target, .source = node->source};
  }
  return found;
}

}  // namespace ingot::debug
