#include "passes/analysis/effects.h"

#include <algorithm>
#include <limits>
#include <set>
#include <unordered_map>

#include "ir/replay/replay.h"
#include "ir/replay/tracer.h"
#include "ir/support/error.h"
#include "passes/analysis/arguments.h"

namespace ingot {
namespace {

bool isFunctionalPrimitive(const Node& node) {
  const auto primitive = primitiveFromTarget(node.target);
  return primitive && primitive != Primitive::Write && primitive != Primitive::Check;
}

/// The primitives that matter even if nothing uses their result.
bool isAssertion(const Node& node) {
  return node.target == targetOf(Primitive::Assert) || node.target == targetOf(Primitive::BindSize);
}

using Storages = std::unordered_set<const Storage*>;

constexpr size_t kNever = std::numeric_limits<size_t>::max();

/// When each storage was last written. Storages that an unknown operator may have joined count as one.
class WriteTimes {
 public:
  void join(const Storage* a, const Storage* b) {
    const Storage* first = leader(a);
    const Storage* second = leader(b);
    if (first == second) return;
    leaders_[second] = first;
    write(first, times_[second]);
  }
  void write(const Storage* storage, size_t time) {
    size_t& last = times_[leader(storage)];
    last = std::max(last, time);
    log_.emplace_back(storage, time);
  }
  /// Zero if never.
  size_t last(const Storage* storage) { return times_[leader(storage)]; }
  /// The times of all writes to these leaders.
  std::set<size_t> all(const Storages& leaders) {
    std::set<size_t> times;
    for (const auto& [storage, time] : log_) {
      if (leaders.contains(leader(storage))) times.insert(time);
    }
    return times;
  }

  const Storage* leader(const Storage* storage) {
    const Storage* found = storage;
    while (leaders_.contains(found)) found = leaders_[found];
    if (found != storage) leaders_[storage] = found;
    return found;
  }

 private:
  std::vector<std::pair<const Storage*, size_t>> log_;
  std::unordered_map<const Storage*, const Storage*> leaders_;
  std::unordered_map<const Storage*, size_t> times_;
};

/// Runs a graph on meta tensors, carrying on from the annotation where a call cannot be run.
class MetaRun {
 public:
  explicit MetaRun(const Graph& graph) : graph_(&graph) {}

  /// Returns whether the node has an effect.
  bool step(const Node& node, size_t time) {
    if (node.kind != Node::Kind::CallFunction) {
      values_[&node] = sourceValue(node);
      return false;
    }
    const std::vector<Storage*> arguments = storagesOf(node, false);
    std::vector<uint64_t> versions;
    for (const Storage* storage : arguments) versions.push_back(storage->version);
    const HandlerScope scope(metaHandler());
    const std::optional<Arg> result = tryCall(node);
    values_[&node] = result ? *result : standIn(node.annotation);
    if (!result) return assumeTheWorst(node, time);
    bool writes = scope.namedSymbol() || scope.drew();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i]->version == versions[i]) continue;
      writeTimes.write(arguments[i], time);
      writes = true;
    }
    return writes || isAssertion(node) || (result->isNone() && node.target != kGetItem);
  }

  std::vector<Storage*> storagesOf(const Node& node, bool withResults) {
    std::vector<Storage*> storages;
    const auto collect = [&](const Node* from) {
      forEachTensor(values_[from], [&](const Tensor& tensor) { storages.push_back(tensor.storage().get()); });
    };
    node.forEachInput(collect);
    if (withResults) collect(&node);
    return storages;
  }

  /// The leaders of the inputs, and of the attributes that a result shares and the next call may be given.
  Storages heldByCaller() {
    Storages held;
    Storages owned;
    for (const auto& [storage, standIn] : attributeStorages) owned.insert(writeTimes.leader(standIn.get()));
    for (const auto& node : graph_->nodes()) {
      const bool isInput = node->kind == Node::Kind::Placeholder;
      if (!isInput && node->kind != Node::Kind::Output) continue;
      for (const Storage* storage : storagesOf(*node, isInput)) {
        if (isInput || owned.contains(writeTimes.leader(storage))) held.insert(writeTimes.leader(storage));
      }
    }
    return held;
  }

  WriteTimes writeTimes;
  /// For each attribute's storage, the one that this run uses in its place.
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> attributeStorages;

 private:
  Arg sourceValue(const Node& node) {
    const auto attribute = graph_->attributes.find(node.target);
    if (node.kind != Node::Kind::GetAttr || attribute == graph_->attributes.end())
      return standIn(node.annotation);
    std::shared_ptr<Storage>& storage = attributeStorages[attribute->second.tensor.storage().get()];
    if (!storage) storage = std::make_shared<Storage>();
    return Tensor::withoutData(attribute->second.tensor.meta(), storage);
  }

  /// A value that is not annotated gets a storage too, and makes the calls that use it unknown.
  Arg standIn(const Annotation& annotation) {
    const Tensor unknown = Tensor::withoutData({});
    unknown_.insert(unknown.impl());
    return describedBy(annotation, unknown);
  }

  std::optional<Arg> tryCall(const Node& node) {
    bool known = isKnownCall(node);
    node.forEachInput([&](const Node* input) {
      forEachTensor(values_[input],
                    [&](const Tensor& tensor) { known = known && !unknown_.contains(tensor.impl()); });
    });
    if (!known) return std::nullopt;
    try {
      return callNode(node, [&](const Arg& arg) {
        return arg.mapLeaves(
            [&](const Arg& leaf) { return leaf.is<Node*>() ? values_[leaf.toNode()] : leaf; });
      });
    } catch (const Error&) {
      // Refusing the call is up to whatever has to run it.
      return std::nullopt;
    }
  }

  bool assumeTheWorst(const Node& node, size_t time) {
    const std::vector<Storage*> storages = storagesOf(node, true);
    for (const Storage* storage : storages) writeTimes.join(storages.front(), storage);
    if (!storages.empty()) writeTimes.write(storages.front(), time);
    return true;
  }

  const Graph* graph_;
  std::unordered_map<const Node*, Arg> values_;
  std::unordered_set<std::shared_ptr<TensorImpl>> unknown_;
};

}  // namespace

Effects::Effects(const Graph& graph)
    : ignoresLayout_(std::ranges::all_of(graph.nodes(), [](const auto& node) {
        return node->kind != Node::Kind::CallFunction || isFunctionalPrimitive(*node);
      })) {
  for (const OutputSpec& output : graph.outputs) {
    const auto found = graph.attributes.find(output.name);
    if (output.kind == OutputSpec::Kind::AttributeWrite && found != graph.attributes.end()) {
      state_.insert(found->second.tensor.storage().get());
    }
  }
  if (!ignoresLayout_) {
    followWrites(graph);
    return;
  }
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::CallFunction) (isAssertion(*node) ? effectful_ : pure_).insert(node.get());
  }
}

void Effects::followWrites(const Graph& graph) {
  MetaRun run(graph);
  WriteTimes& writes = run.writeTimes;
  for (const auto& node : graph.nodes()) {
    const size_t time = times_.size() + 1;
    times_.emplace(node.get(), time);
    if (run.step(*node, time)) effectful_.insert(node.get());
  }
  Storages changedByNextCall;
  for (const auto& [storage, standIn] : run.attributeStorages) {
    if (writes.last(standIn.get()) == 0) continue;
    state_.insert(storage);
    changedByNextCall.insert(writes.leader(standIn.get()));
  }
  const Storages held = run.heldByCaller();
  const std::set<size_t> inputWrites = writes.all(held);
  const std::set<size_t> stateWrites = writes.all(changedByNextCall);
  const auto touches = [&](const std::vector<Storage*>& storages, const Storages& leaders) {
    return std::ranges::any_of(storages,
                               [&](const Storage* each) { return leaders.contains(writes.leader(each)); });
  };
  // Nothing if the graph itself writes to them from `time` on.
  const auto nextOverlap = [&](const std::vector<Storage*>& storages, size_t time) -> std::optional<size_t> {
    if (std::ranges::any_of(storages, [&](const Storage* storage) { return writes.last(storage) >= time; }))
      return std::nullopt;
    const auto firstOf = [&](const std::set<size_t>& times) {
      const auto next = times.upper_bound(time);
      return next == times.end() ? kNever : *next;
    };
    if (touches(storages, held)) return std::min(firstOf(inputWrites), firstOf(stateWrites));
    return touches(storages, changedByNextCall) ? firstOf(inputWrites) : kNever;
  };
  for (const auto& node : graph.nodes()) {
    if (node->kind != Node::Kind::CallFunction || hasEffect(*node)) continue;
    const size_t time = times_.at(node.get());
    if (node->target == kGetItem || nextOverlap(run.storagesOf(*node, false), time) == kNever)
      withSettledArguments_.insert(node.get());
    const std::vector<Storage*> storages = run.storagesOf(*node, true);
    const std::optional<size_t> until = nextOverlap(storages, time);
    if (!until) continue;
    settledUntil_.emplace(node.get(), *until);
    if (until == kNever && !touches(storages, changedByNextCall)) pure_.insert(node.get());
  }
}

bool Effects::isSettled(const Node& node, const Node* until) const {
  const auto found = settledUntil_.find(&node);
  if (found == settledUntil_.end()) return isPure(node);
  return found->second >= (until != nullptr ? times_.at(until) : kNever);
}

std::optional<Primitive> Effects::purePrimitive(const Node& node) const {
  if (!isPure(node) || !node.keywords.empty() || node.annotation.kind != Annotation::Kind::Tensor ||
      !node.meta().subclass.empty()) {
    return std::nullopt;
  }
  return primitiveFromTarget(node.target);
}

std::string_view familyOf(const Node& node) {
  const std::string_view name = std::string_view(node.target).substr(node.target.find('.') + 1);
  return node.kind == Node::Kind::CallFunction ? name.substr(0, name.find('.')) : "";
}

bool isWriting(const Node& call) {
  const Operator* op = OperatorTable::builtin().find(call.target);
  return op != nullptr && std::ranges::any_of(op->schema.parameters, &Parameter::written);
}

bool choosesFormat(const Node& call) {
  const Arg* format = findArgument(call, "memory_format");
  return format != nullptr && !format->isNone() && *format != Arg(MemoryFormat::Preserve);
}

}  // namespace ingot
