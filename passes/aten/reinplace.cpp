// Recursion is bounded by the rank of a tensor, since each step looks through a view of one dimension.
#include <algorithm>
#include <ranges>

#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/lifetimes.h"
#include "passes/aten/memory.h"
#include "passes/aten/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {
namespace {

constexpr int kMostViews = 8;

/// The view that a `slice_scatter` or a `select_scatter` fills. Nothing for any other call.
std::optional<Node> filledView(const Node& node) {
  const auto given = [&](const char* name) { return argument(node, name); };
  if (node.target == "aten.select_scatter.default")
    return Node{.target = "aten.select.int", .args = {given("self"), given("dim"), given("index")}};
  if (node.target != "aten.slice_scatter.default") return std::nullopt;
  return Node{.target = "aten.slice.Tensor",
              .args = {given("self"), given("dim"), given("start"), given("end"), given("step")}};
}

/// The tensor that the call could update, rather than give a changed copy of. Null if there is none.
Node* updatedBy(const Node& node) {
  if (metaOf(const_cast<Node*>(&node)) == nullptr ||
      (inPlaceFormOf(node.target) == nullptr && !filledView(node)))
    return nullptr;
  const Arg& self = argument(node, "self");
  return isLike(self, const_cast<Node*>(&node)) && metaOf(self)->device == node.meta().device ? self.toNode()
                                                                                              : nullptr;
}

class Planner {
 public:
  Planner(const Graph& graph, bool inputsMayOverlap)
      : graph_(graph), effects_(graph), users_(graph), lives_(graph), inputsMayOverlap_(inputsMayOverlap) {
    for (size_t i = 0; i < graph.outputs.size(); ++i) planWriteBack(i);
    for (const auto& node : graph.nodes()) {
      if (!inPlace.contains(node.get())) planTemporary(*node);
    }
  }

  /// Updates `target`, which holds the value of `node`'s first argument.
  void store(const Node& node, const Tensor& target, const Resolver& resolve, const Node& until,
             int depth = 0) const {
    std::optional<Node> step = filledView(node);
    if (!step) {
      step = Node{
          .target = inPlaceFormOf(node.target)->schema.target, .args = node.args, .keywords = node.keywords};
      setArgument(*step, "self", target);
      callNode(*step, resolve);
      return;
    }
    const Arg& source = argument(node, "src");
    const bool goesOn =
        depth < kMostViews && source.is<Node*>() && updatesView(*source.toNode(), *step, until);
    setArgument(*step, "self", target);
    const Tensor view = callNode(*step, resolve).toTensor();
    if (goesOn) {
      store(*source.toNode(), view, resolve, until, depth + 1);
    } else {
      op("copy_", {view, resolve(source)});
    }
  }

  size_t timeOf(const Node& node) const { return lives_.of(node).born; }

  /// Each call that works in place, with the tensor that it updates.
  std::unordered_map<const Node*, Node*> inPlace;
  /// The positions of the write-backs that are no longer needed.
  std::vector<size_t> stored;

 private:
  bool canOverwrite(Node* self, const Node& node) const {
    if (self == nullptr || !effects_.isSettled(node, &node)) return false;
    const Lifetimes::Life& life = lives_.of(*self);
    return life.lastUse == timeOf(node) && life.lastUseOfViews < timeOf(node) &&
           std::ranges::count(users_.of(*self), &node) == 1 && !mayOverlapItself(self->meta()) &&
           hasStrides(self->meta(), node.meta().strides);
  }

  void planTemporary(Node& node) {
    const auto takes = [&](Node* self) {
      return canOverwrite(self, node) && givesNewMemory(*self) && inPlace.emplace(&node, self).second;
    };
    if (takes(updatedBy(node))) return;
    if (commutes(node) && isLike(argument(node, "other"), &node) && isLike(argument(node, "self"), &node))
      takes(&input(node, "other"));
  }

  /// Whether the node is the only way into the memory that the write-back stores to.
  bool isDestination(const Node& node, const OutputSpec& write) const {
    if (node.target != write.name) return false;
    if (write.kind == OutputSpec::Kind::InputWrite) return node.kind == Node::Kind::Placeholder;
    const auto sharesMemory = [&](const auto& other) {
      return other->kind == Node::Kind::GetAttr && graph_.attributes.contains(other->target) &&
             graph_.attributes.at(other->target).tensor.storage() ==
                 graph_.attributes.at(write.name).tensor.storage();
    };
    return node.kind == Node::Kind::GetAttr && std::ranges::count_if(graph_.nodes(), sharesMemory) == 1;
  }

  void planWriteBack(size_t position) {
    const OutputSpec& write = graph_.outputs[position];
    const Arg& value = graph_.output().args[position];
    if (write.kind == OutputSpec::Kind::Result || !value.is<Node*>() ||
        lives_.of(*value.toNode()).lastUseOfViews == Lifetimes::kAfterTheCall)
      return;
    std::unordered_map<const Node*, Node*> chain;
    const Node* node = value.toNode();
    size_t firstWrite = Lifetimes::kAfterTheCall;
    for (; !isDestination(*node, write); node = chain[node]) {
      chain[node] = updatedBy(*node);
      if (!canOverwrite(chain[node], *node)) return;
      firstWrite = timeOf(*node);
    }
    // PyTorch returns the state itself for a result that is written back to it, so callers hold that too.
    const bool isHeldByCaller =
        write.kind == OutputSpec::Kind::InputWrite || std::ranges::count(graph_.output().args, value) > 1;
    if (isHeldByCaller && inputsMayOverlap_ && lives_.needsOtherInput(*node, firstWrite)) return;
    inPlace.merge(chain);
    stored.push_back(position);
  }

  /// Whether `inner` only changes the values of `view`, and gives the same if it waits for `until`.
  bool updatesView(const Node& inner, const Node& view, const Node& until) const {
    const Node* self = updatedBy(inner);
    if (self == nullptr || self->target != view.target || users_.sole(inner) == nullptr ||
        !effects_.isSettled(inner, &until) || inPlace.contains(&inner) ||
        OperatorTable::builtin().find(view.target)->schema.bind(self->args, self->keywords) != view.args)
      return false;
    const auto comesBetween = [&](const auto& other) {
      return timeOf(inner) < timeOf(*other.first) && timeOf(*other.first) < timeOf(until);
    };
    return std::ranges::none_of(inPlace, comesBetween) && !readsOtherViews(inner, *self);
  }

  /// Whether another argument may lie in the same memory as `self`.
  bool readsOtherViews(const Node& call, const Node& self) const {
    const auto ownersOf = [](std::vector<const Node*> pending) {
      NodeSet seen;
      while (!pending.empty()) {
        const Node* node = pending.back();
        pending.pop_back();
        if (seen.insert(node).second && !givesNewMemory(*node) &&
            node->annotation.kind != Annotation::Kind::Int)
          node->forEachInput([&](const Node* input) { pending.push_back(input); });
      }
      return seen;
    };
    std::vector<const Node*> others;
    call.forEachInput([&](const Node* input) { others.push_back(input); });
    others.erase(std::ranges::find(others, &self));
    const NodeSet own = ownersOf({&self});
    return std::ranges::any_of(ownersOf(others), [&](const Node* node) { return own.contains(node); });
  }

  const Graph& graph_;
  const Effects effects_;
  const Users users_;
  const Lifetimes lives_;
  bool inputsMayOverlap_;
};

Graph putInPlace(const Graph& graph, bool inputsMayOverlap) {
  const Planner plan(graph, inputsMayOverlap);
  if (plan.inPlace.empty() && plan.stored.empty()) return graph.clone();
  Graph result = rewrite(graph, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    const auto found = plan.inPlace.find(&node);
    if (found == plan.inPlace.end()) return std::nullopt;
    const Arg self = found->second;
    if (filledView(node)) {
      plan.store(node, resolve(self).toTensor(), resolve, node);
      return resolve(self);
    }
    Node changed = node;
    changed.target = inPlaceFormOf(node.target)->schema.target;
    if (argument(node, "self") != self) setArgument(changed, "other", argument(node, "self"));
    setArgument(changed, "self", self);
    return callNode(changed, resolve);
  });
  for (const size_t position : plan.stored | std::views::reverse) {
    result.outputs.erase(result.outputs.begin() + static_cast<ptrdiff_t>(position));
    result.output().args.erase(result.output().args.begin() + static_cast<ptrdiff_t>(position));
  }
  return removeDeadCode(result);
}

}  // namespace

Graph reinplace(const Graph& graph) { return putInPlace(graph, /*inputsMayOverlap=*/true); }

Graph reinplaceInputs(const Graph& graph) { return putInPlace(graph, /*inputsMayOverlap=*/false); }

}  // namespace ingot::aten
