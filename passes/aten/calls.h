// What the passes over ATen calls ask of a graph.
#pragma once

#include <initializer_list>

#include "ir/replay/replay.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/effects.h"
#include "passes/analysis/graph_copier.h"

namespace ingot::aten {

/// Finds calls that nothing writes to or from. Every function takes any argument, and gives nothing on a
/// mismatch.
class Calls {
 public:
  using Targets = std::initializer_list<std::string_view>;

  explicit Calls(const Graph& graph);

  const Effects& effects() const { return effects_; }
  Constants& constants() { return constants_; }
  const std::vector<Node*>& usersOf(const Node& node) { return users_[&node]; }
  Node* soleUser(const Node& node) { return usersOf(node).size() == 1 ? usersOf(node).front() : nullptr; }

  /// One argument for each of the schema's parameters. Targets leave out "aten.".
  Args argumentsOf(const Arg& call, Targets targets) const;
  /// The two operands of `a + b` and so on.
  Args sum(const Arg& call) const { return unscaled(argumentsOf(call, {"add.Tensor", "add.Scalar"})); }
  Args difference(const Arg& call) const { return unscaled(argumentsOf(call, {"sub.Tensor"})); }
  Args product(const Arg& call) const { return argumentsOf(call, {"mul.Tensor", "mul.Scalar"}); }
  Args quotient(const Arg& call) const { return argumentsOf(call, {"div.Tensor", "div.Scalar"}); }
  /// A finite number, or a constant tensor without dimensions that holds one.
  std::optional<double> number(const Arg& arg);

 private:
  static Args unscaled(Args args);

  Effects effects_;
  Constants constants_;
  std::unordered_map<const Node*, std::vector<Node*>> users_;
};

/// Null unless the argument is a node that is annotated as a plain tensor.
const TensorMeta* metaOf(const Arg& arg);
/// Whether both are tensors of the same dtype and sizes.
bool isLike(const Arg& a, const Arg& b);
/// f32 or f64. In half types every step rounds, which a fused operator would not.
bool isWideFloat(const Arg& arg);

/// The input, attribute or call that made the storage of a node's value.
const Node* rootOf(const Node& node);
/// The roots of what the graph returns. A caller could tell if one were replaced by another value.
NodeSet escapingRoots(const Graph& graph);

/// `value` with the strides of `wanted`, by ATen calls, since later views may depend on them.
Tensor inLayoutOf(const Tensor& value, const TensorMeta& wanted);

using Replacements = std::unordered_map<const Node*, std::function<Tensor(const Resolver&)>>;
/// Traces the replacements in place of their nodes, and removes what is then unused.
Graph replaceCalls(const Graph& graph, const Replacements& replacements);

}  // namespace ingot::aten
