#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

constexpr std::string_view kHardSwish = R"(
  gate = (aten.relu6.default(x + 3) | aten.hardtanh.default(x + 3, 0, 6) | aten.clamp.default(x + 3, 0, 6)
          | aten.clamp.default(aten.clamp.default(x + 3, 0), None, 6)
          | aten.clamp_max.default(aten.clamp_min.default(x + 3, 0), 6))
  x * gate / 6 | x * (gate / 6 | aten.hardsigmoid.default(x))
)";

Rule toCall(const Graph& pattern, std::string_view name) {
  return {pattern, [name](Matcher&, const Match& match) -> Replacement {
            if (!isWideFloat(match["x"]) || !isLike(match["x"], &match.root())) return nullptr;
            return [=](const Builder& traced) { return op(name, {traced(match["x"])}); };
          }};
}

}  // namespace

Graph recognizeActivations(const Graph& graph) {
  static const Graph silu = parsePattern("x * aten.sigmoid.default(x) | x / (1 + exp(aten.neg.default(x)))");
  static const Graph mish = parsePattern("x * aten.tanh.default(aten.softplus.default(x))");
  static const Graph hardSwish = parsePattern(kHardSwish);
  return replaceCalls(graph, {toCall(silu, "silu"), toCall(mish, "mish"), toCall(hardSwish, "hardswish")});
}

}  // namespace ingot::aten
