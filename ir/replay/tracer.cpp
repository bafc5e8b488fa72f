#include "ir/replay/tracer.h"

#include <algorithm>

#include "ir/dispatch/generator.h"
#include "ir/dispatch/storage_views.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/graph/control_flow.h"
#include "ir/graph/stored_graph.h"
#include "ir/graph/symbols.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

struct TracedTensor : HandledTensor {
  TracedTensor(TensorMeta meta, std::shared_ptr<Storage> storage, const Tracer& tracer, Node* node)
      : HandledTensor(std::move(meta), DispatchKey::Trace, std::move(storage), tracer), node(node) {}

  void become(const TensorImpl& other) override {
    TensorImpl::become(other);
    node = static_cast<const TracedTensor&>(other).node;
    unobserved = false;
  }

  Node* node;
  /// An operator's new result that nothing has used, whose annotation may therefore state any strides.
  bool unobserved = false;
};

TracedTensor& traced(const Tensor& tensor) { return static_cast<TracedTensor&>(*tensor.impl()); }

/// Writes a call as Python would, without the arguments that have their default values.
Node callOf(const Schema& schema, const Args& args) {
  Node node{.target = schema.target};
  size_t needed = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    if (!parameter.keywordOnly) node.args.push_back(args[i]);
    if (parameter.defaultValue && *parameter.defaultValue == args[i]) continue;
    if (parameter.keywordOnly) {
      node.keywords.push_back({.name = parameter.name, .value = args[i]});
    } else {
      needed = i + 1;
    }
  }
  node.args.resize(needed);
  return node;
}

template <typename Names>
std::string freeName(const std::string& wanted, const Names& taken, int& suffix) {
  std::string name = suffix == 0 ? wanted : fmt::format("{}_{}", wanted, suffix);
  while (taken.contains(name)) name = fmt::format("{}_{}", wanted, ++suffix);
  return name;
}

template <typename Names>
std::string freeName(const std::string& wanted, const Names& taken) {
  int suffix = 0;
  return freeName(wanted, taken, suffix);
}

/// "add" for both aten.add.Tensor and a prim.map that adds.
std::string defaultName(const Node& node) {
  if (node.kind != Node::Kind::CallFunction) return node.target;
  if (node.target == targetOf(Primitive::Map) && !node.args.empty() && node.args[0].is<std::string>()) {
    return node.args[0].toString();
  }
  const std::string name = node.target.substr(node.target.find('.') + 1);
  return name.substr(0, name.find('.'));
}

/// The names that were given win over those that are made up here.
void nameTheRest(const std::vector<std::unique_ptr<Node>>& nodes) {
  std::unordered_set<std::string> taken;
  for (const auto& node : nodes) taken.insert(node->name);
  std::unordered_map<std::string, int> suffixes;
  for (const auto& node : nodes) {
    if (!node->name.empty()) continue;
    const std::string wanted = defaultName(*node);
    node->name = freeName(wanted, taken, suffixes[wanted]);
    taken.insert(node->name);
  }
}

/// A list or a subclass is taken apart when it is recorded, before it is known which items are wanted.
void dropUnwantedItems(std::vector<std::unique_ptr<Node>>& nodes) {
  std::unordered_set<const Node*> used;
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = *nodes[i];
    if ((node.target == kGetItem || node.target == kInnerTarget) && node.name.empty() &&
        !used.contains(&node)) {
      nodes[i].reset();
    } else {
      node.forEachInput([&](const Node* input) { used.insert(input); });
    }
  }
  std::erase(nodes, nullptr);
}

}  // namespace

Arg describedBy(const Annotation& annotation, const Arg& unknown) {
  switch (annotation.kind) {
    case Annotation::Kind::None: return {};
    case Annotation::Kind::Tensor: return Tensor::withoutData(annotation.tensor);
    case Annotation::Kind::Int:
    case Annotation::Kind::Bool: return annotation.scalar;
    case Annotation::Kind::List: {
      Arg::List items;
      for (const Annotation& item : annotation.items) items.push_back(describedBy(item, unknown));
      return items;
    }
    default: return unknown;
  }
}

Tensor Tracer::input(const std::string& name, TensorMeta meta) {
  return record({.kind = Node::Kind::Placeholder,
                 .name = name,
                 .target = name,
                 .annotation = Annotation::of(std::move(meta))})
      .toTensor();
}

Tensor Tracer::attribute(const std::string& name, const Attribute& attribute) {
  const auto declared = graph_.attributes.find(name);
  const bool isDeclared =
      declared != graph_.attributes.end() && declared->second.tensor.impl() == attribute.tensor.impl();
  const std::string target = isDeclared ? name : freeName(name, graph_.attributes);
  graph_.attributes.try_emplace(target, attribute);
  Tensor& tensor = attributes_[target];
  if (tensor.defined()) return tensor;

  std::shared_ptr<Storage>& standIn = standIns_[attribute.tensor.storage().get()];
  if (!standIn) standIn = std::make_shared<Storage>();
  const TensorMeta& meta = attribute.tensor.meta();
  Node* node = add({.kind = Node::Kind::GetAttr, .target = target, .annotation = Annotation::of(meta)});
  tensor = Tensor(std::make_shared<TracedTensor>(meta, standIn, *this, node));
  return tensor;
}

Tensor Tracer::lift(const Tensor& tensor, const std::string& name) {
  if (handlerOf(tensor) == this) return tensor;
  if (tensor.keys().highest() > DispatchKey::Meta) {
    fail("a tensor with the keys {} does not belong to this trace", tensor.keys().str());
  }
  Tensor& constant = constants_[tensor.impl().get()];
  if (!constant.defined()) {
    constant = attribute(
        name, {.tensor = tensor, .whyMissing = tensor.hasData() ? "" : "it was traced as a meta tensor"});
  }
  return constant;
}

Node* Tracer::subgraph(const std::string& name, const std::shared_ptr<const Graph>& subgraph) {
  const auto declared = graph_.subgraphs.find(name);
  const bool isDeclared = declared != graph_.subgraphs.end() && declared->second == subgraph;
  const std::string target = isDeclared ? name : freeName(name, graph_.subgraphs);
  graph_.subgraphs.try_emplace(target, subgraph);
  return add({.kind = Node::Kind::GetAttr, .target = target});
}

Arg Tracer::record(Node node) {
  Node* added = add(std::move(node));
  addSymbols(*added, takenSymbols_);
  return valueOf(added, describedBy(added->annotation, added), false);
}

void Tracer::name(const Arg& value, const std::string& name) {
  Node* node = nullptr;
  forEachTensor(value, [&](const Tensor& tensor) {
    if (handlerOf(tensor) == this) node = traced(tensor).node;
  });
  if (node != nullptr && value.is<Arg::List>())
    node = node->target == kGetItem ? node->args[0].toNode() : nullptr;
  if (node != nullptr && node->name.empty()) node->name = name;
}

Graph Tracer::finish(const Args& results) {
  source_ = {};
  add({.kind = Node::Kind::Output, .name = "output", .target = "output", .args = results});
  dropUnwantedItems(nodes_);
  nameTheRest(nodes_);
  dropGuardsOnInnerSymbols();
  std::unordered_map<const Node*, Node*> appended;
  for (const bool placeholders : {true, false}) {
    for (const auto& node : nodes_) {
      if ((node->kind == Node::Kind::Placeholder) != placeholders) continue;
      node->replaceInputs([&](const Node* input) { return appended.at(input); });
      appended.emplace(node.get(), graph_.append(std::move(*node)));
    }
  }
  return std::move(graph_);
}

Arg Tracer::call(const Operator& op, const Args& args) {
  const Args lifted = mapTensors(args, [&](const Tensor& tensor) { return lift(tensor); });
  const bool expands = level_ == Level::Primitives || (level_ == Level::BuiltIn && !isBuiltIn(op));
  if (!op.primitive && !isStorageView(op.schema.target) && expands) return op.body(lifted);
  return recordCall(op, lifted, probe(op, lifted));
}

Arg Tracer::recordCall(const Operator& op, const Args& args, const Probe& found) {
  // Sizes, and arithmetic on them, stand in arguments as Syms.
  if (found.tensorCount == 0 && !found.writes && !found.checks) return found.result;
  Node node = callOf(op.schema, args);
  node.annotation = Annotation::of(found.result);
  return valueOf(add(std::move(node)), found.result, !op.primitive && found.aliasCount == 0);
}

bool Tracer::addGuard(const Guard& guard) {
  if (guarded_.insert(guard.condition).second) graph_.guards.push_back(guard);
  return true;
}

std::optional<std::string> Tracer::newSymbol() {
  std::string name;
  if (suggestedSymbols_.empty()) {
    size_t number = madeSymbols_.size();
    while (!takenSymbols_.insert(name = fmt::format("u{}", number)).second) ++number;
  } else {
    name = suggestedSymbols_.front();
    suggestedSymbols_.erase(suggestedSymbols_.begin());
  }
  madeSymbols_.insert(name);
  return name;
}

/// A size that only an operator's body sees has its guards again when that operator is decomposed.
void Tracer::dropGuardsOnInnerSymbols() {
  if (madeSymbols_.empty()) return;
  std::set<std::string> visible;
  for (const auto& node : nodes_) addSymbols(*node, visible);
  std::erase_if(graph_.guards, [&](const Guard& guard) {
    return std::ranges::any_of(symbolsOf(guard.condition), [&](const std::string& name) {
      return madeSymbols_.contains(name) && !visible.contains(name);
    });
  });
}

Node* Tracer::traceApart(const std::string& name, const std::vector<Tensor>& inputs, const LoopBody& body) {
  Tracer inner(level_);
  inner.source_ = source_;
  inner.takenSymbols_ = takenSymbols_;
  const HandlerScope scope(inner);
  std::vector<Tensor> values;
  for (const Tensor& given : inputs) {
    values.push_back(inner.input(fmt::format("value{}", values.size()),
                                 TensorMeta::contiguous(given.dtype(), given.sizes(), given.device())));
  }
  values = body(values);
  inner.graph_.outputs = positionalOutputs(values.size());
  takenSymbols_ = inner.takenSymbols_;
  return subgraph(name, std::make_shared<const Graph>(inner.finish({values.begin(), values.end()})));
}

std::vector<Tensor> Tracer::loop(std::vector<Tensor> carried, const std::vector<Tensor>& operands,
                                 const LoopBody& body) {
  std::vector<Tensor> inputs = carried;
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  Node* condition = traceApart("condition", inputs,
                               [](const std::vector<Tensor>& values) { return std::vector{values[0]}; });
  return record({.target = std::string(kWhileLoop),
                 .args = {condition, traceApart("body", inputs, body), carried, operands},
                 .annotation = Annotation::of(Arg(metaHandler().loop(carried, operands, body)))})
      .toTensors();
}

Tensor Tracer::generator() {
  const std::string name(kGeneratorName);
  graph_.attributes.try_emplace(name, Attribute{.kind = Attribute::Kind::Buffer, .tensor = newGenerator()});
  return attribute(name, graph_.attributes.at(name));
}

Tensor Tracer::withStrides(const Tensor& fresh, const Shape& strides) {
  if (handlerOf(fresh) != this || !traced(fresh).unobserved) return prim::copy(fresh, strides);
  // Recorded strides win whenever the graph is replayed, so the annotation does what a copy would.
  TensorMeta meta = fresh.meta();
  meta.strides = strides;
  meta.offset = 0;
  Node* node = traced(fresh).node;
  node->annotation = Annotation::of(meta);
  for (Node* item = node; item->target == kGetItem; item = item->args[0].toNode()) {
    item->args[0].toNode()->annotation.items[item->args[1].toInt()] = item->annotation;
  }
  return Tensor(std::make_shared<TracedTensor>(std::move(meta), std::make_shared<Storage>(), *this, node));
}

Node* Tracer::add(Node node) {
  for (Arg& arg : node.args) arg = withNodes(arg);
  for (Keyword& keyword : node.keywords) keyword.value = withNodes(keyword.value);
  node.source = source_;
  return nodes_.emplace_back(std::make_unique<Node>(std::move(node))).get();
}

Arg Tracer::withNodes(const Arg& value) {
  return mapTensors(value, [&](const Tensor& tensor) { return nodeOf(tensor); });
}

Node* Tracer::nodeOf(const Tensor& tensor) {
  const Tensor own = lift(tensor);
  traced(own).unobserved = false;
  return traced(own).node;
}

Arg Tracer::valueOf(Node* node, const Arg& result, bool fresh) {
  if (result.is<Node*>()) return node;
  if (const auto* tensor = result.getIf<Tensor>()) {
    auto impl = std::make_shared<TracedTensor>(tensor->meta(), tensor->storage(), *this, node);
    impl->unobserved = fresh;
    return Tensor(std::move(impl));
  }
  if (!result.is<Arg::List>()) return result;
  Arg::List items;
  for (const Arg& item : result.toList()) {
    const size_t index = items.size();
    Node* taken = add({.target = std::string(kGetItem),
                       .args = {node, index},
                       .annotation = node->annotation.items[index]});
    items.push_back(valueOf(taken, item, fresh));
  }
  return items;
}

}  // namespace ingot
