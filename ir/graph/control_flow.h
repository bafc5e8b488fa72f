// Calls of `cond` and `while_loop`, taken apart. Passes keep them as opaque nodes.
#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace ingot {

inline constexpr std::string_view kWhileLoop = "higher_order.while_loop";

struct ControlCall {
  enum class Kind : uint8_t { Cond, WhileLoop };
  Kind kind = Kind::Cond;
  /// The true and the false branch, or a loop's condition and body. Each takes `carried`, then `operands`.
  const Graph* first = nullptr;
  const Graph* second = nullptr;
  Arg predicate;
  /// The first values of what a loop's body takes and gives.
  Args carried;
  Args operands;
};

bool isControlFlow(const Node& node);
/// Throws Error if the arguments are not of the operator's form.
ControlCall controlCallOf(const Graph& owner, const Node& node);

}  // namespace ingot
