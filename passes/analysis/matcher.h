// Finding patterns in a graph.
#pragma once

#include "passes/analysis/arguments.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/pattern.h"
#include "passes/analysis/users.h"

namespace ingot {

struct Match {
  /// Each node of the pattern that took part, with what it stands for. The first is the whole.
  std::vector<std::pair<const Node*, Arg>> bindings;

  /// A variable's value, and None for one that is only in an alternative that was not taken.
  Arg operator[](std::string_view variable) const;
  Node& node(std::string_view variable) const { return *(*this)[variable].toNode(); }
  Node& root() const { return *bindings.front().second.toNode(); }
  /// The graph's calls that the pattern spells out.
  std::vector<const Node*> calls() const;
};

/// A graph's analyses, and the search that reads them. Only calls that nothing writes to or from match.
class Matcher {
 public:
  using Test = std::function<bool(const Match&)>;

  /// `elementLimit` bounds the constants that are computed.
  explicit Matcher(const Graph& graph, int64_t elementLimit = 1 << 20)
      : effects(graph), users(graph), constants(graph, effects, elementLimit) {}

  /// The first way in which `value` fits the pattern and passes the test.
  std::optional<Match> match(const Graph& pattern, const Arg& value, const Test& test = nullptr);
  /// A number, a fill, or a constant tensor without dimensions.
  std::optional<double> number(const Arg& arg);
  /// Undefined unless the argument is a constant tensor.
  Tensor constant(const Arg& arg) { return arg.is<Node*>() ? constants.valueOf(*arg.toNode()) : Tensor(); }

  const Effects effects;
  const Users users;
  Constants constants;
  /// Where the replacement of a match will read its variables. Null means anywhere.
  const Node* place = nullptr;
  /// Whether a match's result may be written to later.
  bool takesWrittenResult = false;

 private:
  using Rest = std::function<bool()>;
  bool fits(const Arg& pattern, const Arg& value, Match& match, const Rest& rest);
  bool fitAll(std::span<const Arg> patterns, std::span<const Arg> values, Match& match, const Rest& rest);
  bool fitsCall(const Node& pattern, const Arg& value, Match& match, const Rest& rest);
};

/// Null unless the argument is a node that is annotated as a plain tensor.
const TensorMeta* metaOf(const Arg& arg);
/// Whether both are tensors of the same dtype and sizes.
bool isLike(const Arg& a, const Arg& b);
/// f32 or f64. In half types every step rounds, which a fused operator would not.
bool isWideFloat(const Arg& arg);

}  // namespace ingot
