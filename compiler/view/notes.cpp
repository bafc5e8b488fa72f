#include "compiler/view/notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/replay/cost.h"
#include "ir/replay/expansion.h"
#include "ir/replay/replay.h"
#include "passes/aten/calls.h"

namespace ingot {

std::string describeAliasing(const Node& node) {
  if (node.kind != Node::Kind::CallFunction || node.target == kGetItem) return {};
  const std::optional<Expansion> expansion = expand(node);
  if (!expansion) return isKnownCall(node) ? "" : "aliasing unknown";
  std::string text;
  for (const Node* input : expansion->inputs) {
    const bool isWritten = std::ranges::count(expansion->written, input) > 0;
    if (!isWritten && std::ranges::count(expansion->aliased, input) == 0) continue;
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", isWritten ? "writes" : "aliases", input->name);
    if (const Node* root = aten::rootOf(*input); root != input)
      text += fmt::format(" (memory of {})", root->name);
  }
  return text;
}

std::string describeCost(const Node& node) {
  const Cost cost = costOf(node);
  if (cost.flops == 0 && cost.bytes == 0) return {};
  return fmt::format("{}, {}", cost.isComplete ? formatAmount(cost.flops, "FLOP") : "unknown FLOPs",
                     formatAmount(cost.bytes, "B"));
}

}  // namespace ingot
