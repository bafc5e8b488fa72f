#include "ir/replay/cost.h"

#include <array>
#include <unordered_map>

#include "ir/primitives/primitive_rules.h"
#include "ir/replay/expansion.h"
#include "ir/support/error.h"

// Recursion is safe because readers bound the depth of annotations and subgraphs.
namespace ingot {
namespace {

/// An element that broadcasting repeats counts once.
Sym bytesOf(const Annotation& annotation) {
  Sym total = 0;
  for (const Annotation& item : annotation.items) total += bytesOf(item);
  if (annotation.kind != Annotation::Kind::Tensor) return total;
  const TensorMeta& meta = annotation.tensor;
  total = byteSize(meta.dtype);
  for (size_t dim = 0; dim < meta.sizes.size(); ++dim) {
    const bool repeats = dim < meta.strides.size() && meta.strides[dim] == 0 && meta.sizes[dim] != 0;
    if (!repeats) total *= meta.sizes[dim];
  }
  return total;
}

Sym flopsOf(Primitive primitive, const Node& node) {
  const auto operand = [&](size_t position) -> const TensorMeta& {
    return node.args[position].toNode()->meta();
  };
  switch (primitive) {
    case Primitive::Map: {
      const ScalarOp op = toScalarOp(node.args[0]);
      if (op == ScalarOp::Cast || !isFloat(node.args[2].toDType())) return 0;
      return node.meta().numel() * (op == ScalarOp::Fma ? 2 : 1);
    }
    case Primitive::Reduce:
    case Primitive::Scan: return isFloat(operand(0).dtype) ? operand(0).numel() : 0;
    case Primitive::Scatter:
      return isFloat(operand(0).dtype) && !node.args[3].isNone() ? operand(2).numel() : 0;
    case Primitive::Matmul: return 2 * node.meta().numel() * operand(0).sizes.back();
    case Primitive::Convolution:
      return 2 * node.meta().numel() * product(std::span(operand(1).sizes).subspan(1));
    case Primitive::Attention: return 2 * (operand(0).numel() + node.meta().numel()) * operand(1).sizes[2];
    default: return 0;
  }
}

/// The placeholder that a chain of views starts from, or else the first node that is no view.
const Node* viewed(const Node* node) {
  while (true) {
    const auto primitive = primitiveFromTarget(node->target);
    if (node->kind != Node::Kind::CallFunction || !primitive || !isView(*primitive)) return node;
    node = node->args[0].toNode();
  }
}

Cost costOf(const Node& node, const Expansion& expansion) {
  Cost cost;
  // What is read of each value: all of it, unless only lookups read it.
  std::unordered_map<const Node*, std::optional<Sym>> picked;
  bool computes = false;
  for (const auto& step : expansion.primitives.nodes()) {
    const auto primitive = primitiveFromTarget(step->target);
    if (step->kind != Node::Kind::CallFunction || !primitive) continue;
    const bool copies = primitive == Primitive::Reshape && expansion.aliased.empty();
    if (isView(*primitive) && !copies) continue;
    computes = true;
    cost.flops += flopsOf(*primitive, *step);
    if (isView(*primitive) && expansion.primitives.output().args != Args{step.get()}) continue;
    step->forEachInput([&](Node* input) {
      const bool isFirst = step->args[0] == Arg(input);
      if (isFirst && primitive == Primitive::Write) return;
      std::optional<Sym>& bytes = picked.try_emplace(viewed(input), 0).first->second;
      if (!isFirst || primitive != Primitive::Gather) bytes.reset();
      if (bytes) *bytes += bytesOf(step->annotation);
    });
  }
  if (!computes) return cost;
  cost.bytes = bytesOf(node.annotation);
  for (const Node* input : expansion.primitives.placeholders()) {
    const auto found = picked.find(input);
    if (found == picked.end()) continue;
    const Sym whole = bytesOf(input->annotation);
    cost.bytes += found->second && !provenLessEqual(whole, *found->second) ? *found->second : whole;
  }
  return cost;
}

Cost costOfUnknown(const Node& node) {
  Cost cost{.bytes = bytesOf(node.annotation), .isComplete = false};
  bool callsSubgraph = false;
  node.forEachInput([&](const Node* input) {
    cost.bytes += bytesOf(input->annotation);
    callsSubgraph = callsSubgraph || (input->kind == Node::Kind::GetAttr &&
                                      input->annotation.kind == Annotation::Kind::Unknown);
  });
  return callsSubgraph && node.target.starts_with("higher_order.") ? Cost() : cost;
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  flops += other.flops;
  bytes += other.bytes;
  isComplete = isComplete && other.isComplete;
  return *this;
}

Cost costOf(const Node& node) {
  if (node.kind != Node::Kind::CallFunction || node.target == kGetItem) return {};
  try {
    const std::optional<Expansion> expansion = expand(node);
    return expansion ? costOf(node, *expansion) : costOfUnknown(node);
  } catch (const Error&) {
    // The sizes overflow.
    return {.isComplete = false};
  }
}

Cost costOf(const Graph& graph) {
  Cost cost;
  for (const auto& node : graph.nodes()) cost += costOf(*node);
  for (const auto& [name, subgraph] : graph.subgraphs) cost += costOf(*subgraph);
  return cost;
}

std::string formatAmount(const Sym& amount, std::string_view unit) {
  if (!amount.isConstant() || amount.value() < 1000) return fmt::format("{} {}", amount.str(), unit);
  constexpr std::array kPrefixes = {"k", "M", "G", "T", "P", "E"};
  double value = static_cast<double>(amount.value()) / 1000;
  size_t prefix = 0;
  for (; value >= 999.5; ++prefix) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes.at(prefix), unit);
}

}  // namespace ingot
