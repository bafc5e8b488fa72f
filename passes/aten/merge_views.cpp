#include <algorithm>

#include "ir/dispatch/functions.h"
#include "passes/aten/calls.h"
#include "passes/aten/memory.h"
#include "passes/aten/passes.h"

namespace ingot::aten {

Graph mergeViews(const Graph& graph) {
  static const Graph pattern = parsePattern(R"(
    reshaped(a) = (aten.view.default(a, _) | aten._unsafe_view.default(a, _) | aten.reshape.default(a, _)
                   | aten.flatten.using_ints(a, _, _) | aten.unsqueeze.default(a, _))
    step(a) = sole(reshaped(a) | aten.contiguous.default(a) | aten.clone.default(a, memory_format=_))
    reshaped(step(step(x)) | step(x))
  )");
  const auto propose = [](Matcher& matcher, const Match& match) -> Replacement {
    // Nothing else could tell whether the one reshape gives a view or a copy.
    const auto computes = [&](const Node* user) {
      return givesNewMemory(*user) && matcher.effects.isSettled(*user);
    };
    const auto isSettled = [&](const Node* call) { return matcher.effects.isSettled(*call); };
    if (metaOf(match["x"]) == nullptr || !std::ranges::all_of(match.calls(), isSettled) ||
        !std::ranges::all_of(matcher.users.of(match.root()), computes))
      return nullptr;
    return [=](const Builder& traced) {
      return reshape(traced(match["x"]), traced.resolve(match.root().meta().sizes).toShape());
    };
  };
  return replaceCalls(graph, {{pattern, propose}});
}

}  // namespace ingot::aten
