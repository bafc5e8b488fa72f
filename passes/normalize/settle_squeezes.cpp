#include <fmt/format.h>

#include <algorithm>

#include "passes/analysis/arguments.h"
#include "passes/analysis/effects.h"
#include "passes/analysis/users.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

bool isAmong(std::string_view family, std::string_view names) {
  return names.find(fmt::format(" {} ", family)) != std::string_view::npos;
}

/// Whether the call treats the last `trailing` dimensions of `value` alike, however many come before them.
bool keepsLeadingDims(const Node& user, const Node& value, int64_t trailing) {
  bool isPlain = user.annotation.kind == Annotation::Kind::Tensor && !user.args.empty() &&
                 user.args[0].is<Node*>() && user.args[0].toNode() == &value;
  user.forEachInput([&](const Node* input) {
    isPlain = isPlain && (input == &value || input->kind == Node::Kind::GetAttr);
  });
  if (!isPlain) return false;
  const std::string_view family = familyOf(user);
  if (isAmong(family, " softmax log_softmax cumsum ")) {
    const int64_t dim = argument(user, "dim").toInt();
    return dim < 0 && -dim <= trailing;
  }
  if (family == "linear") return trailing >= 1;
  bool broadcastsWithin = true;
  user.forEachInput([&](const Node* input) {
    broadcastsWithin = broadcastsWithin && (input == &value || input->meta().rank() <= trailing);
  });
  return broadcastsWithin &&
         isAmong(family,
                 " abs add clamp clone div exp gelu log mul neg pow relu sigmoid silu sqrt sub tanh to ");
}

/// Whether no result could tell that `value` lacks a dimension of size 1 before its last `trailing` ones.
bool hidesRank(const Users& users, const Node& value, int64_t trailing) {
  for (std::vector<const Node*> pending = {&value}; !pending.empty();) {
    const Node* next = pending.back();
    pending.pop_back();
    for (const Node* user : users.of(*next)) {
      if (user->kind != Node::Kind::CallFunction || !isKnownCall(*user)) return false;
      // Sizes that were read from a tensor may have been read from the wrong dimension.
      const bool restoresRank = isAmong(familyOf(*user), " reshape view ") && user->args.size() == 2 &&
                                user->args[1].is<Arg::List>() &&
                                std::ranges::all_of(user->args[1].toList(), [](const Arg& size) {
                                  return size.is<Sym>() && size.toSym().isConstant();
                                });
      if (restoresRank) continue;
      if (!keepsLeadingDims(*user, *next, trailing)) return false;
      if (std::ranges::find(pending, user) == pending.end()) pending.push_back(user);
    }
  }
  return true;
}

}  // namespace

Graph settleSqueezes(const Graph& graph) {
  Graph result = graph.clone();
  const Users users(result);
  for (const auto& node : result.nodes()) {
    if (node->target != "aten.squeeze.default" || node->args.size() != 1 || !node->args[0].is<Node*>())
      continue;
    const Shape& sizes = node->args[0].toNode()->annotation.tensor.sizes;
    const auto dynamic = std::ranges::find_if_not(sizes.rbegin(), sizes.rend(), &Sym::isConstant);
    if (dynamic == sizes.rend()) continue;
    const auto trailing = std::count_if(sizes.rbegin(), dynamic, [](const Sym& size) { return size != 1; });
    if (!hidesRank(users, *node, trailing)) continue;
    Dims ones;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      if (sizes[dim] == 1) ones.push_back(dim);
    }
    node->target = "aten.squeeze.dims";
    node->args.emplace_back(ones);
  }
  return result;
}

}  // namespace ingot
