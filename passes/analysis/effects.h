// Which calls of a graph can be merged, moved or removed, given its writes.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph/graph.h"
#include "ir/primitives/primitives.h"

namespace ingot {

/// Found by running the graph on meta tensors. An unknown operator may write and return any of its arguments.
/// The caller may pass tensors that overlap, so a write to an input or to state counts as a write to all
/// inputs, and one to an input as a write to state.
class Effects {
 public:
  explicit Effects(const Graph& graph);

  /// Whether the call matters even if its result is unused: it writes, checks, or is not understood.
  bool hasEffect(const Node& node) const { return effectful_.contains(&node); }
  /// Whether the call has no effect, and nothing after it writes to its arguments or its results.
  bool isPure(const Node& node) const { return pure_.contains(&node); }
  /// The same within one run of the graph: the next run may write to state that the call reads.
  /// With `until`, only the writes before that node count as overlapping.
  bool isSettled(const Node& node, const Node* until = nullptr) const;
  /// Whether the call has no effect and nothing after it may write to its arguments, even if to its results.
  bool hasSettledArguments(const Node& node) const { return withSettledArguments_.contains(&node); }
  /// Whether the graph may change the attribute, directly, through a tied one or by a write-back.
  bool isState(const Attribute& attribute) const { return state_.contains(attribute.tensor.storage().get()); }
  /// True for primitives without writes, where neither strides nor aliasing can be observed.
  bool ignoresLayout() const { return ignoresLayout_; }

  /// Which primitive the node is, if it is a pure one with an annotation and positional arguments.
  std::optional<Primitive> purePrimitive(const Node& node) const;

 private:
  void followWrites(const Graph& graph);

  std::unordered_set<const Node*> effectful_;
  std::unordered_set<const Node*> pure_;
  std::unordered_set<const Node*> withSettledArguments_;
  std::unordered_map<const Node*, size_t> times_;
  /// For each call that is settled if no inputs overlap, the time of the next write that may overlap it.
  std::unordered_map<const Node*, size_t> settledUntil_;
  std::unordered_set<const Storage*> state_;
  bool ignoresLayout_;
};

/// "reshape" for aten.reshape.default, and empty for a node that is no call.
std::string_view familyOf(const Node& node);
/// Whether the operator's schema marks an argument as written.
bool isWriting(const Node& call);
/// Whether the call asks for a memory format other than its operand's.
bool choosesFormat(const Node& call);

}  // namespace ingot
