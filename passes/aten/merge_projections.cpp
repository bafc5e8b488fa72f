#include <algorithm>

#include "ir/dispatch/functions.h"
#include "passes/aten/layouts.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

struct Projection {
  const Node* node = nullptr;
  std::string name;
  /// As `linear` takes them.
  Tensor weight;
  Tensor bias;
};

/// The projections of one input, and their results once the first is reached.
struct Group {
  Arg input;
  std::vector<Projection> members;
  Args results;
};

std::optional<Projection> projectionOf(Matcher& matcher, const Match& match) {
  const bool isTransposed = match["weight"].isNone();
  const Arg given = match[isTransposed ? "columns" : "weight"];
  const Tensor weight = matcher.constant(given);
  if (!weight.defined() || weight.rank() != 2 || !weight.isCpu() || !isFloat(weight.dtype()) ||
      metaOf(match["x"]) == nullptr)
    return std::nullopt;
  // A weight that is computed may be stored in fewer bits, and one with other uses would be stored twice.
  const Node* stored = rootOf(*given.toNode());
  const Tensor bias = matcher.constant(match["bias"]);
  const Shape outputs = {weight.size(isTransposed ? 1 : 0)};
  if (stored->kind != Node::Kind::GetAttr || matcher.users.sole(*stored) == nullptr ||
      matcher.users.sole(*given.toNode()) == nullptr ||
      (!match["bias"].isNone() && (!bias.defined() || bias.sizes() != outputs)))
    return std::nullopt;
  return Projection{&match.root(), stored->target, isTransposed ? transpose(weight, 0, 1) : weight, bias};
}

Args traceMerged(const Group& group, const Builder& traced) {
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  Shape widths;
  Tensor weight;
  Tensor bias;
  {
    const HandlerScope scope(denseHandler());
    for (const Projection& each : group.members) {
      widths.push_back(each.weight.size(0));
      weights.push_back(each.weight);
      biases.push_back(each.bias.defined() ? each.bias : prim::full({widths.back()}, 0, each.weight.dtype()));
    }
    weight = contiguous(cat(weights));
    if (std::ranges::any_of(group.members, &Tensor::defined, &Projection::bias)) bias = cat(biases);
  }
  const std::string& first = group.members.front().name;
  const auto parameter = [&](const char* name, const Tensor& value) {
    return value.defined() ? traced.tracer.attribute(first.substr(0, first.rfind('.') + 1) + name,
                                                     {Attribute::Kind::Parameter, value})
                           : value;
  };
  weight = parameter("stacked_weight", weight);
  const Tensor all = linear(traced(group.input), weight, parameter("stacked_bias", bias));
  return call("aten.split_with_sizes.default", {all, widths, -1}).toList();
}

}  // namespace

Graph mergeProjections(const Graph& graph) {
  const HandlerScope scope(denseHandler());
  Matcher matcher(graph);
  const Layouts layouts(graph, matcher.effects);
  std::unordered_map<const Node*, Group> byInput;
  std::unordered_map<const Node*, std::pair<Group*, size_t>> places;
  for (const auto& node : graph.nodes()) {
    matcher.place = node.get();
    const auto match = matcher.match(projectionPattern(), node.get());
    const auto found = match && !layouts.isPinned(*node) ? projectionOf(matcher, *match) : std::nullopt;
    if (!found) continue;
    Group& group = byInput.try_emplace(&match->node("x"), (*match)["x"]).first->second;
    if (!group.members.empty() && !matcher.effects.isSettled(*group.members.front().node, node.get()))
      continue;
    places[node.get()] = {&group, group.members.size()};
    group.members.push_back(*found);
  }
  std::erase_if(places, [](const auto& place) { return place.second.first->members.size() < 2; });
  if (places.empty()) return graph.clone();
  auto result = layouts.change(
      {},
      [&](const Node& node, const Builder& traced) -> std::optional<Arg> {
        if (!places.contains(&node)) return std::nullopt;
        const auto [group, position] = places.at(&node);
        if (position == 0) group->results = traceMerged(*group, traced);
        return group->results[position];
      },
      0);
  return result ? std::move(*result) : graph.clone();
}

}  // namespace ingot::aten
