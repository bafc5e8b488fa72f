#include "passes/aten/lifetimes.h"

#include <algorithm>
#include <ranges>

#include "passes/analysis/effects.h"
#include "passes/aten/memory.h"

namespace ingot::aten {
namespace {

bool mayShare(const Node& call, Node* input) {
  if (givesNewMemory(call) || call.annotation.kind == Annotation::Kind::Int) return false;
  return !isPlainWrite(call) || call.args.empty() || call.args.front() == Arg(input);
}

}  // namespace

Lifetimes::Lifetimes(const Graph& graph) {
  for (const auto& node : graph.nodes()) lives_.emplace(node.get(), Life{.born = lives_.size()});
  for (const auto& node : graph.nodes() | std::views::reverse) {
    const Life own = of(*node);
    const bool isOutput = node->kind == Node::Kind::Output;
    node->forEachInput([&](Node* input) {
      Life& life = lives_.at(input);
      life.lastUse = std::max(life.lastUse, isOutput ? kAfterTheCall : own.born);
      if (!isOutput && mayShare(*node, input))
        life.lastUseOfViews = std::max({life.lastUseOfViews, own.lastUse, own.lastUseOfViews});
    });
  }
  for (const Node* input : graph.placeholders()) {
    if (input->annotation.kind == Annotation::Kind::Int) continue;
    const bool isStored =
        std::ranges::count(graph.outputs, OutputSpec{OutputSpec::Kind::InputWrite, input->target}) > 0;
    inputEnds_.emplace_back(
        input, isStored ? kAfterTheCall : std::max(of(*input).lastUse, of(*input).lastUseOfViews));
  }
}

bool Lifetimes::needsOtherInput(const Node& written, size_t time) const {
  return std::ranges::any_of(inputEnds_,
                             [&](const auto& end) { return end.first != &written && end.second >= time; });
}

}  // namespace ingot::aten
