#include "ir/replay/replay.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ir/dispatch/dispatcher.h"
#include "ir/graph/symbols.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/autocast.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr std::string_view kSetGradEnabled = "higher_order.wrap_with_set_grad_enabled";
constexpr std::string_view kAutocast = "higher_order.wrap_with_autocast";

/// An error that names its node already, so the call that inlined the node's graph adds nothing.
class NodeError : public Error {
 public:
  using Error::Error;
};

size_t subgraphPosition(const Node& node) { return node.target == kSetGradEnabled ? 1 : 4; }

Arg itemOf(const Node& node, const Resolver& resolve) {
  if (node.args.size() != 2) fail("expected a list and an index, but got {} arguments", node.args.size());
  const Arg list = resolve(node.args[0]);
  const int64_t index = resolve(node.args[1]).toInt();
  const int64_t count = std::ssize(list.toList());
  if (index < -count || index >= count) fail("there is no item {} in a list of {}", index, count);
  return list.toList()[index < 0 ? index + count : index];
}

/// Whether the node is Python's arithmetic, as opposed to an operator on tensors.
bool computesNumber(const Node& node) {
  const std::string& target = node.target;
  return node.kind == Node::Kind::CallFunction && node.annotation.kind != Annotation::Kind::Tensor &&
         target != kGetItem &&
         (target.starts_with("operator.") || target.starts_with("math.") ||
          target.starts_with("torch.sym_") || target == "aten.item.default" ||
          target == "aten._local_scalar_dense.default");
}

/// A float that depends on sizes or data is held in a 0-d f64 tensor. Among the arguments of `user` it must
/// promote as a number does, so it takes the type in which the tensors beside it compute.
Arg resolveArgument(const Arg& arg, const Node& user, const Resolver& resolve) {
  Arg value = resolve(arg);
  if (!value.is<Tensor>() || !arg.is<Node*>() || !computesNumber(*arg.toNode()) || computesNumber(user))
    return value;
  bool isWide = false;
  user.forEachInput([&](Node* input) {
    if (computesNumber(*input)) return;
    forEachTensor(resolve(input),
                  [&](const Tensor& tensor) { isWide = isWide || tensor.dtype() == DType::F64; });
  });
  return isWide ? value : Arg(prim::map(ScalarOp::Cast, {value.toTensor()}, DType::F32));
}

bool worksInPlace(const Operator* op) {
  return op != nullptr && !op->schema.parameters.empty() && op->schema.parameters[0].written;
}

/// Whether PyTorch returns the very object that is `operand`. Capture puts an alias before such a
/// `contiguous`.
bool returnsOperand(const Node& call, const Node& operand) {
  constexpr auto kMayDoNothing = std::to_array<std::string_view>(
      {"aten.to.", "aten.type_as.", "aten.contiguous.", "aten.alias.", "aten.dropout."});
  const auto isTarget = [&](std::string_view name) { return call.target.starts_with(name); };
  return worksInPlace(OperatorTable::builtin().find(call.target)) ||
         (std::ranges::any_of(kMayDoNothing, isTarget) &&
          call.annotation.tensor == operand.annotation.tensor);
}

/// Whether the call's first argument is an input or an attribute, perhaps handed on by other calls.
bool takesCallersTensor(const Node& node) {
  for (const Node* call = &node; !call->args.empty() && call->args[0].is<Node*>();) {
    const Node* operand = call->args[0].toNode();
    if (!returnsOperand(*call, *operand)) return false;
    if (operand->kind != Node::Kind::CallFunction) return true;
    call = operand;
  }
  return false;
}

Args boundArguments(const Schema& schema, const Node& node, const Resolver& resolve) {
  Args args;
  for (const Arg& arg : node.args) args.push_back(resolveArgument(arg, node, resolve));
  Keywords keywords = node.keywords;
  for (Keyword& keyword : keywords) keyword.value = resolveArgument(keyword.value, node, resolve);
  return schema.bind(std::move(args), keywords);
}

/// Holds a call's result to its annotation.
class Conformer {
 public:
  Conformer(const Resolver& resolve, const Args& args, bool restrides)
      : resolve_(&resolve), restrides_(restrides) {
    forEachTensor(args, [&](const Tensor& tensor) { argumentStorages_.insert(tensor.storage().get()); });
  }

  Arg conform(const Arg& result, const Annotation& recorded) const {
    if (recorded.kind == Annotation::Kind::Tensor) {
      if (!result.is<Tensor>())
        fail("the result is recorded as {}, but is not a tensor", recorded.tensor.str());
      return conformTensor(result.toTensor(), recorded);
    }
    if (recorded.kind != Annotation::Kind::List) return result;
    Arg::List items = result.toList();
    if (items.size() != recorded.items.size()) {
      fail("{} results are recorded, but the operator gives {}", recorded.items.size(), items.size());
    }
    for (size_t i = 0; i < items.size(); ++i) {
      const Annotation& item = recorded.items[i];
      // An operator may leave out a result that only a backward pass reads.
      if (items[i].isNone() && item.kind == Annotation::Kind::Tensor) {
        if (!isSupported(item.tensor.dtype)) continue;
        items[i] =
            prim::full((*resolve_)(item.tensor.sizes).toShape(), 0, item.tensor.dtype, item.tensor.device);
      }
      items[i] = conform(items[i], item);
    }
    return items;
  }

 private:
  Tensor conformTensor(const Tensor& result, const Annotation& annotation) const {
    TensorMeta recorded = annotation.tensor;
    recorded.sizes = (*resolve_)(recorded.sizes).toShape();
    recorded.strides = (*resolve_)(recorded.strides).toShape();
    const auto mayBeEqual = [](const Sym& a, const Sym& b) { return isEqual(a, b) != 0; };
    if (recorded.dtype != result.dtype() || !std::ranges::equal(recorded.sizes, result.sizes(), mayBeEqual)) {
      fail("the result is recorded as {}, but the operator gives {}", recorded.str(), result.meta().str());
    }
    if (!restrides_ || !annotation.stridesKnown || argumentStorages_.contains(result.storage().get()) ||
        hasStrides(result.meta(), recorded.strides)) {
      return result;
    }
    const auto strides = usableStrides(recorded, result);
    if (!strides) return result;
    Tensor restrided = handlerOf(result)->withStrides(result, *strides);
    restrided.storage()->guardsOnWrite = result.storage()->guardsOnWrite;
    return restrided;
  }

  static std::optional<Shape> usableStrides(const TensorMeta& recorded, const Tensor& result) {
    if (recorded.strides.size() != recorded.sizes.size() || mayOverlapItself(recorded)) return std::nullopt;
    const auto isPlain = [](const Sym& stride) { return stride.isConstant() && stride.value() >= 0; };
    if (std::ranges::all_of(recorded.strides, isPlain) && result.numel().isConstant())
      return recorded.strides;
    // A symbolic stride may be spelled differently, or use a symbol that no input binds, so take only the
    // order.
    Shape strides = stridesInOrder(result.sizes(), strideOrder(recorded));
    if (hasStrides(result.meta(), strides)) return std::nullopt;
    return strides;
  }

  const Resolver* resolve_;
  bool restrides_;
  std::unordered_set<const Storage*> argumentStorages_;
};

std::string describe(const Arg& arg) {
  std::string text;
  arg.forEachLeaf([&](const Arg& leaf) {
    if (!leaf.is<Node*>() || leaf.toNode()->annotation.kind != Annotation::Kind::Tensor) return;
    text += (text.empty() ? "" : ", ") + leaf.toNode()->meta().str();
  });
  return text;
}

using LastUses = std::unordered_map<const Node*, const Node*>;

LastUses findLastUses(const Graph& graph) {
  LastUses lastUses;
  for (const auto& node : graph.nodes())
    node->forEachInput([&](const Node* input) { lastUses[input] = node.get(); });
  return lastUses;
}

}  // namespace

void failAt(const Node& node, std::string_view message) {
  std::vector<std::pair<std::string, std::string>> details;
  const Operator* op = OperatorTable::builtin().find(node.target);
  for (size_t i = 0; i < node.args.size(); ++i) {
    const bool named = op != nullptr && i < op->schema.parameters.size();
    details.emplace_back(named ? op->schema.parameters[i].name : fmt::format("arg {}", i),
                         describe(node.args[i]));
  }
  for (const Keyword& keyword : node.keywords) details.emplace_back(keyword.name, describe(keyword.value));
  details.emplace_back("from", node.source.str());
  std::erase_if(details, [](const auto& detail) { return detail.second.empty(); });

  size_t width = 0;
  for (const auto& detail : details) width = std::max(width, detail.first.size());
  const std::string target = node.target.substr(0, node.target.rfind(".default"));
  std::string text = fmt::format("node {} ({}): {}", node.name, target, message);
  for (const auto& [label, detail] : details) text += fmt::format("\n  {:{}}  {}", label, width, detail);
  throw NodeError(text);
}

bool isKnownCall(const Node& node) {
  return node.target == kGetItem || OperatorTable::builtin().find(node.target) != nullptr;
}

const Graph* inlinedSubgraph(const Graph& graph, const Node& node) {
  if (node.target != kSetGradEnabled && node.target != kAutocast) return nullptr;
  const size_t position = subgraphPosition(node);
  if (node.args.size() <= position || !node.args[position].is<Node*>()) return nullptr;
  const auto found = graph.subgraphs.find(node.args[position].toNode()->target);
  return found == graph.subgraphs.end() ? nullptr : found->second.get();
}

Arg callNode(const Node& node, const Resolver& resolve) {
  if (node.target == kGetItem) return itemOf(node, resolve);
  const Operator* op = OperatorTable::builtin().find(node.target);
  if (op == nullptr) fail("the operator is not supported");
  return callNode(*op, node, resolve);
}

Arg callNode(const Operator& op, const Node& node, const Resolver& resolve) {
  if (op.swapsStorage && !node.args.empty() && node.args[0].is<Node*>() &&
      node.args[0].toNode()->kind != Node::Kind::CallFunction) {
    fail("a graph cannot give an input or an attribute another storage; use copy_");
  }
  const Args args = boundArguments(op.schema, node, resolve);
  // Where such a float is rounded or compared, the result is recorded as an expression of the sizes.
  const bool isRecorded =
      (node.annotation.kind == Annotation::Kind::Int || node.annotation.kind == Annotation::Kind::Bool) &&
      std::ranges::none_of(symbolsOf(node.annotation.scalar), isDataDependentSymbol);
  if (isRecorded && computesNumber(node) && !node.target.starts_with("aten.") &&
      std::ranges::any_of(args, [](const Arg& arg) { return arg.is<Tensor>() || arg.is<double>(); }))
    return resolve(node.annotation.scalar);
  const Arg result = dispatch(op, args);
  // The caller, or the next call, would have to see the new layout.
  if (worksInPlace(&op) && result.is<Tensor>() && args[0].is<Tensor>() &&
      (result.toTensor().sizes() != args[0].toTensor().sizes() ||
       result.toTensor().strides() != args[0].toTensor().strides()) &&
      takesCallersTensor(node))
    fail(
        "a graph cannot change the sizes or strides of a buffer, a parameter or an input; use a view, such "
        "as t() for t_()");
  return Conformer(resolve, args, !op.primitive).conform(result, node.annotation);
}

Arg inlineNode(const Operator& op, const Node& node, const Resolver& resolve) {
  const Args args = boundArguments(op.schema, node, resolve);
  return Conformer(resolve, args, true).conform(op.body(args), node.annotation);
}

Sym Replay::withBindings(const Sym& value) const {
  if (scope_.values.empty() || value.isConstant()) return value;
  return substitute(value, [&](const Atom& leaf) -> std::optional<Sym> {
    const auto found = scope_.values.find(leaf.name);
    if (found == scope_.values.end()) return std::nullopt;
    return found->second;
  });
}

void Replay::bind(const std::string& symbol, const Sym& value) {
  scope_.known.insert(symbol);
  scope_.values.insert_or_assign(symbol, value);
}

std::vector<std::string> Replay::newSymbolsOf(const Node& node) const {
  std::vector<std::string> names;
  forEachSizePair(node.annotation, node.annotation, [&](const Sym& size, const Sym&) {
    const Atom* symbol = asSymbol(size);
    if (symbol != nullptr && !scope_.known.contains(symbol->name) &&
        std::ranges::count(names, symbol->name) == 0)
      names.push_back(symbol->name);
  });
  return names;
}

bool Replay::learnSymbols(const Node& node, const Arg& value) {
  if (node.target == targetOf(Primitive::BindSize) && node.args.size() == 2 && value.is<Tensor>()) {
    const Sym size = node.args[1].toSym();
    const Atom* symbol = asSymbol(size);
    if (symbol == nullptr || !scope_.known.insert(symbol->name).second)
      failAt(node, fmt::format("{} is not a new symbol", size.str()));
    if (value.toTensor().hasData()) bind(symbol->name, *value.toTensor().data<int64_t>());
    return true;
  }
  if (value.is<Node*>() || newSymbolsOf(node).empty()) return false;
  forEachSizePair(node.annotation, Annotation::of(value), [&](const Sym& recorded, const Sym& actual) {
    const Atom* symbol = asSymbol(recorded);
    if (symbol != nullptr && !scope_.known.contains(symbol->name)) bind(symbol->name, actual);
  });
  return true;
}

void Replay::checkGuards(std::vector<Guard>& pending) const {
  std::erase_if(pending, [&](const Guard& guard) {
    if (!std::ranges::includes(scope_.known, symbolsOf(guard.condition))) return false;
    prim::check(withBindings(guard.condition), guard.message);
    return true;
  });
}

Args Replay::runApart(const Graph& subgraph, const Args& inputs) {
  const Scope outer = scope_;
  const std::vector<Node*> placeholders = subgraph.placeholders();
  for (size_t i = 0; i < std::min(inputs.size(), placeholders.size()); ++i) {
    forEachSizePair(placeholders[i]->annotation, Annotation::of(inputs[i]),
                    [&](const Sym& own, const Sym& given) {
                      if (const Atom* symbol = asSymbol(own)) bind(symbol->name, given);
                    });
  }
  Args results = run(subgraph, inputs);
  scope_ = outer;
  return results;
}

Args Replay::run(const Graph& graph, const Args& inputs) {
  const std::vector<Node*> placeholders = graph.placeholders();
  if (inputs.size() != placeholders.size()) {
    fail("the graph takes {} inputs, but got {}", placeholders.size(), inputs.size());
  }
  for (const Node* placeholder : placeholders) addSymbols(placeholder->annotation, scope_.known);
  std::vector<Guard> pending = graph.guards;
  checkGuards(pending);

  std::unordered_map<const Node*, Arg> values;
  for (size_t i = 0; i < inputs.size(); ++i) values.emplace(placeholders[i], inputs[i]);
  const Resolver resolve = [&](const Arg& arg) {
    return arg.mapLeaves([&](const Arg& leaf) -> Arg {
      if (leaf.is<Sym>()) return withBindings(leaf.toSym());
      if (!leaf.is<Node*>()) return leaf;
      const auto found = values.find(leaf.toNode());
      if (found == values.end()) fail("{} is used before it is defined", leaf.toNode()->name);
      return found->second;
    });
  };
  const LastUses lastUses = keepsValues() ? LastUses() : findLastUses(graph);
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::Placeholder || node->kind == Node::Kind::Output) continue;
    Arg value = valueOf(graph, *node, resolve);
    if (learnSymbols(*node, value)) checkGuards(pending);
    observe(*node, value);
    if (keepsValues() || lastUses.contains(node.get())) values.emplace(node.get(), std::move(value));
    if (keepsValues()) continue;
    node->forEachInput([&](const Node* input) {
      if (lastUses.at(input) == node.get()) values.erase(input);
    });
  }
  for (const Guard& guard : pending) prim::check(withBindings(guard.condition), guard.message);
  return resolve(graph.output().args).toList();
}

Arg Replay::valueOf(const Graph& graph, Node& node, const Resolver& resolve) {
  try {
    if (node.kind == Node::Kind::GetAttr) {
      if (graph.subgraphs.contains(node.target)) return &node;
      const auto found = graph.attributes.find(node.target);
      if (found == graph.attributes.end()) fail("the graph has no such attribute");
      return attribute(node, found->second);
    }
    const Graph* subgraph = inlinedSubgraph(graph, node);
    if (subgraph == nullptr) return evaluate(graph, node, resolve);
    Args operands;
    for (size_t i = subgraphPosition(node) + 1; i < node.args.size(); ++i)
      operands.push_back(resolve(node.args[i]));
    const bool casts = node.target == kAutocast && node.args[2] != Arg(false);
    const Args results = casts ? run(spellOutAutocast(*subgraph), operands) : run(*subgraph, operands);
    return node.annotation.kind == Annotation::Kind::Tensor && results.size() == 1 ? results[0]
                                                                                   : Arg(results);
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    failAt(node, error.what());
  }
}

}  // namespace ingot
