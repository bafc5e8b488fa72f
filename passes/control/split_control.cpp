#include "passes/control/split_control.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <unordered_map>

#include "ir/graph/control_flow.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/replay/replay.h"
#include "ir/support/error.h"
#include "passes/analysis/arguments.h"
#include "passes/control/specialize_subgraph.h"

namespace ingot {
namespace {

using Step = ControlPlan::Step;
using Values = std::vector<size_t>;

bool bindsSize(const Node& node) { return node.target == targetOf(Primitive::BindSize); }

/// A value, described as a placeholder for it would be.
struct Input {
  size_t value = 0;
  std::string name;
  Annotation annotation;
};

/// Splits one graph. A branch or a body has a splitter of its own, which adds to the same plan.
class Splitter {
 public:
  Splitter(ControlPlan& plan, const Graph& graph, const Splitter* outer)
      : plan_(plan), graph_(graph), outer_(outer), symbols_(symbolsOf(graph)) {
    if (outer != nullptr) symbols_.insert(outer->symbols_.begin(), outer->symbols_.end());
  }

  // Recursion is safe because readers bound the depth of subgraphs.
  void split(const Values& inputs, const Values& results) {
    startPart();
    const std::vector<Node*> placeholders = graph_.placeholders();
    for (size_t i = 0; i < inputs.size(); ++i) {
      values_[placeholders[i]] = inputs[i];
      offer({inputs[i], placeholders[i]->target, placeholders[i]->annotation});
    }
    for (const auto& node : graph_.nodes()) {
      if (node->kind != Node::Kind::Placeholder && node->kind != Node::Kind::Output) take(*node);
    }
    if (!unread_.empty()) startPart();
    auto result = results.begin();
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const OutputSpec& spec = graph_.outputs[i];
      if (spec.kind == OutputSpec::Kind::Result && result == results.end())
        fail("a subgraph gives more results than its call is annotated with");
      parts_.back().exports.push_back(
          {graph_.output().args[i].toNode(), spec, spec.kind == OutputSpec::Kind::Result ? *result++ : 0});
    }
    if (result != results.end()) fail("a subgraph gives fewer results than its call is annotated with");
    placeGuards();
    // Backwards, because a part learns from later ones what it must give.
    for (size_t i = parts_.size(); i-- > 0;) assemble(parts_[i]);
  }

 private:
  struct Export {
    const Node* node = nullptr;
    OutputSpec spec;
    size_t value = 0;
  };
  struct Part {
    size_t step = 0;
    std::vector<const Node*> nodes;
    std::vector<Export> exports;
    std::vector<Guard> guards;
  };
  struct Place {
    size_t position = 0;
    size_t part = 0;
    /// Costs nothing at run time, so each part that needs it gets a copy of the node.
    bool isFree = false;
    bool isConstant = false;
  };
  struct Source {
    Input input;
    size_t firstPart = 0;
  };

  size_t newValue() { return plan_.valueCount++; }

  size_t addStep(Step step) {
    plan_.steps.push_back(std::move(step));
    return plan_.steps.size() - 1;
  }

  void startPart() {
    parts_.push_back({.step = addStep({})});
    for (const Input& size : std::exchange(unread_, {})) offer(size);
  }

  /// Lets the parts from the current one on work out symbols from this value.
  void offer(const Input& input) {
    forEachSizePair(input.annotation, input.annotation, [&](const Sym& size, const Sym&) {
      const Atom* symbol = determinedSymbol(size);
      if (symbol != nullptr) sources_.try_emplace(symbol->name, Source{input, parts_.size() - 1});
    });
  }

  void take(const Node& node) {
    if (node.kind == Node::Kind::GetAttr && graph_.subgraphs.contains(node.target)) return;
    if (node.target == kGetItem) {
      values_[&node] = items_.at(node.args.front().toNode()).at(node.args.back().toInt());
    } else if (isControlFlow(node)) {
      try {
        follow(node);
      } catch (const Error& error) {
        failAt(node, error.what());
      }
    } else {
      add(node);
      if (bindsSize(node))
        unread_.push_back({valueOf(&node), node.name, Annotation::of(argument(node, "symbol"))});
    }
  }

  /// Views and single numbers may come between reads of sizes, so that `tolist` needs one part.
  bool mustWaitForSizes(const Node& node) const {
    if (unread_.empty() || bindsSize(node)) return false;
    SymbolNames mentioned;
    addSymbols(node, mentioned);
    const auto isMentioned = [&](const Input& size) {
      return mentioned.contains(size.annotation.scalar.str());
    };
    const auto primitive = primitiveFromTarget(node.target);
    return std::ranges::any_of(unread_, isMentioned) ||
           (primitive && !isView(*primitive) && node.meta().numel() != 1);
  }

  void add(const Node& node) {
    if (mustWaitForSizes(node)) startPart();
    const auto primitive = primitiveFromTarget(node.target);
    Place place{.position = places_.size(), .part = parts_.size() - 1};
    if (node.kind == Node::Kind::GetAttr) {
      place.isFree = true;
      place.isConstant = std::ranges::count(graph_.outputs, node.target, &OutputSpec::name) == 0;
    } else if (primitive != Primitive::Assert && primitive != Primitive::BindSize &&
               primitive != Primitive::HostCall) {
      place.isConstant = true;
      node.forEachInput([&](const Node* input) {
        place.isConstant = place.isConstant && places_.contains(input) && places_.at(input).isConstant;
      });
      place.isFree = place.isConstant || (primitive && isView(*primitive));
    }
    places_[&node] = place;
    if (!place.isFree) parts_.back().nodes.push_back(&node);
  }

  /// A node for a number, or for a condition as a Bool.
  const Node* asNode(const Arg& arg, bool isCondition = false) {
    if (arg.is<Node*>() && (!isCondition || !isFloat(arg.toNode()->meta().dtype))) return arg.toNode();
    Node& made = madeNodes_.emplace_back(Node{.name = "operand"});
    if (arg.is<Node*>()) {
      made.target = targetOf(Primitive::Map);
      made.args = {"cast", Args{arg}, DType::Bool};
      made.annotation = Annotation::of(TensorMeta::contiguous(DType::Bool, arg.toNode()->meta().sizes));
    } else {
      const DType dtype = isCondition ? DType::Bool : arg.toScalar().dtype();
      made.target = targetOf(Primitive::Full);
      made.args = {Shape(), arg, dtype, Device()};
      made.annotation = Annotation::of(TensorMeta::contiguous(dtype, {}));
    }
    add(made);
    return &made;
  }

  size_t exportFrom(Part& part, const Node* node) {
    part.exports.push_back({node, {.name = fmt::format("value.{}", plan_.valueCount)}, plan_.valueCount});
    return newValue();
  }

  size_t valueOf(const Node* node) {
    if (!values_.contains(node)) values_[node] = exportFrom(parts_[places_.at(node).part], node);
    return values_.at(node);
  }

  void splitSubgraph(const Specialized& subgraph, const Values& arguments, const Values& results) {
    Values inputs;
    for (const size_t position : subgraph.positions) inputs.push_back(arguments[position]);
    Splitter(plan_, subgraph.graph, this).split(inputs, results);
  }

  void follow(const Node& node) {
    const ControlCall call = controlCallOf(graph_, node);
    const bool isLoop = call.kind == ControlCall::Kind::WhileLoop;
    if (!unread_.empty()) startPart();
    Args arguments = call.carried;
    arguments.insert(arguments.end(), call.operands.begin(), call.operands.end());
    const auto specialize = [&](const Graph& subgraph, int64_t which) {
      return specializeSubgraph(subgraph, graph_, arguments, call.carried.size(), symbols_,
                                (2 * std::ssize(plan_.steps)) + which);
    };
    const Specialized first = specialize(*call.first, 0);
    Specialized second = specialize(*call.second, 1);

    Values given(arguments.size());
    for (size_t i = 0; i < call.carried.size(); ++i) {
      // A copy, since the loop changes it.
      const Node* start = asNode(arguments[i]);
      given[i] = exportFrom(parts_.back(), start);
    }
    for (const size_t position : first.positions) {
      if (position >= call.carried.size()) given[position] = valueOf(arguments[position].toNode());
    }
    const bool isLone = node.annotation.kind == Annotation::Kind::Tensor;
    const std::vector<Annotation> items = isLone ? std::vector{node.annotation} : node.annotation.items;
    Values made;
    Values& results = items_[&node];
    for (const Annotation& item : items)
      results.push_back(item.kind == Annotation::Kind::None ? 0 : made.emplace_back(newValue()));

    if (isLoop) {
      if (made.size() != call.carried.size()) fail("the loop is not annotated with what it carries");
      results.assign(given.begin(), given.begin() + std::ssize(made));
      addLoop(first, second, given, made);
    } else {
      const Node* predicate = asNode(call.predicate, true);
      if (predicate->meta().numel() != 1)
        fail("a condition must have one element, but is {}", predicate->meta().str());
      addBranches(valueOf(predicate), first, second, given, made);
    }
    startPart();
    if (isLone) values_[&node] = results[0];
    for (size_t i = 0; i < items.size(); ++i)
      offer({results[i], fmt::format("{}_{}", node.name, i), items[i]});
  }

  void addBranches(size_t predicate, const Specialized& ifTrue, const Specialized& ifFalse,
                   const Values& given, const Values& results) {
    const size_t branch = addStep({.kind = Step::Kind::Branch, .values = {predicate}});
    splitSubgraph(ifTrue, given, results);
    const size_t jump = addStep({.kind = Step::Kind::Jump});
    plan_.steps[branch].target = plan_.steps.size();
    splitSubgraph(ifFalse, given, results);
    plan_.steps[jump].target = plan_.steps.size();
  }

  void addLoop(const Specialized& condition, Specialized& body, const Values& given, const Values& next) {
    const size_t start = plan_.steps.size();
    const size_t goesOn = newValue();
    splitSubgraph(condition, given, {goesOn});
    const size_t branch = addStep({.kind = Step::Kind::Branch, .values = {goesOn}});
    const std::vector<bool> remains = updateCarriedInPlace(body.graph);
    std::vector<Step> swaps;
    Values results;
    for (size_t i = 0; i < next.size(); ++i) {
      if (remains.at(i))
        swaps.push_back({.kind = Step::Kind::Swap, .values = {given[i], results.emplace_back(next[i])}});
    }
    splitSubgraph(body, given, results);
    for (Step& swap : swaps) addStep(std::move(swap));
    addStep({.kind = Step::Kind::Jump, .target = start});
    plan_.steps[branch].target = plan_.steps.size();
  }

  /// Each goes to the first part that knows its symbols.
  void placeGuards() {
    for (const Guard& guard : graph_.guards) {
      size_t part = 0;
      for (const std::string& symbol : symbolsOf(guard.condition)) {
        if (sources_.contains(symbol)) part = std::max(part, sources_.at(symbol).firstPart);
      }
      (outer_ == nullptr && part == 0 ? plan_.guards : parts_[part].guards).push_back(guard);
    }
  }

  const Input& sourceOf(const std::string& symbol) const {
    for (const Splitter* scope = this; scope != nullptr; scope = scope->outer_) {
      if (scope->sources_.contains(symbol)) return scope->sources_.at(symbol).input;
    }
    fail("the size {} cannot be worked out from the inputs or the data", symbol);
  }

  /// Adds inputs until every symbol that the part mentions follows from one.
  void addSymbolSources(std::vector<Input>& inputs, SymbolNames wanted) const {
    SymbolNames known;
    for (size_t next = 0;; inputs.push_back(sourceOf(*wanted.begin()))) {
      for (; next < inputs.size(); ++next) {
        const Annotation& annotation = inputs[next].annotation;
        addSymbols(annotation, wanted);
        forEachSizePair(annotation, annotation, [&](const Sym& size, const Sym&) {
          if (const Atom* symbol = determinedSymbol(size)) known.insert(symbol->name);
        });
      }
      std::erase_if(wanted, [&](const std::string& symbol) { return known.contains(symbol); });
      if (wanted.empty()) return;
    }
  }

  /// The nodes that a part runs, in order, and those that it takes from elsewhere.
  std::pair<std::vector<const Node*>, std::vector<const Node*>> contentsOf(const Part& part) const {
    std::vector<const Node*> pending = part.nodes;
    for (const Export& item : part.exports) {
      pending.push_back(item.node);
      for (const Node* input : graph_.placeholders()) {
        if (item.spec == OutputSpec{OutputSpec::Kind::InputWrite, input->target}) pending.push_back(input);
      }
    }
    std::set<const Node*> seen;
    std::vector<const Node*> own;
    std::vector<const Node*> foreign;
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      const auto place = places_.find(node);
      const bool isOwn =
          place != places_.end() && (place->second.isFree || &parts_[place->second.part] == &part);
      (isOwn ? own : foreign).push_back(node);
      if (isOwn) node->forEachInput([&](const Node* input) { pending.push_back(input); });
    }
    std::ranges::sort(own, {}, [&](const Node* node) { return places_.at(node).position; });
    return {own, foreign};
  }

  void assemble(const Part& part) {
    const auto [own, foreign] = contentsOf(part);
    std::vector<Input> inputs;
    for (const Node* node : foreign) {
      inputs.push_back({valueOf(node), node->kind == Node::Kind::Placeholder ? node->target : node->name,
                        node->annotation});
    }
    SymbolNames symbols;
    for (const Node* node : own) {
      if (!bindsSize(*node)) addSymbols(*node, symbols);
    }
    for (const Guard& guard : part.guards) symbols.merge(symbolsOf(guard.condition));
    addSymbolSources(inputs, std::move(symbols));

    Graph graph;
    graph.attributes = graph_.attributes;
    graph.guards = part.guards;
    Step step{.target = plan_.parts.size()};
    std::unordered_map<const Node*, Node*> copies;
    std::set<std::string> names;
    for (size_t i = 0; i < inputs.size(); ++i) {
      std::string name = inputs[i].name;
      while (!names.insert(name).second) name += "_";
      Node* input = graph.append({.kind = Node::Kind::Placeholder,
                                  .name = name,
                                  .target = name,
                                  .annotation = inputs[i].annotation});
      if (i < foreign.size()) copies[foreign[i]] = input;
      step.values.push_back(inputs[i].value);
    }
    for (const Node* node : own) {
      Node copy = *node;
      copy.replaceInputs([&](const Node* input) { return copies.at(input); });
      copies[node] = bindsSize(copy) ? &input(copy, "self") : graph.append(std::move(copy));
    }
    Node output{.kind = Node::Kind::Output};
    for (const Export& item : part.exports) {
      output.args.emplace_back(copies.at(item.node));
      graph.outputs.push_back(item.spec);
      if (item.spec.kind == OutputSpec::Kind::Result) step.values.push_back(item.value);
    }
    graph.append(std::move(output));
    if (own.empty() && part.exports.empty() && part.guards.empty()) {
      plan_.steps[part.step] = {.kind = Step::Kind::Jump, .target = part.step + 1};
      return;
    }
    plan_.steps[part.step] = std::move(step);
    plan_.parts.push_back(std::move(graph));
  }

  ControlPlan& plan_;
  const Graph& graph_;
  const Splitter* outer_;
  SymbolNames symbols_;
  std::deque<Part> parts_;
  std::deque<Node> madeNodes_;
  std::unordered_map<const Node*, Place> places_;
  std::unordered_map<const Node*, size_t> values_;
  std::unordered_map<const Node*, Values> items_;
  std::map<std::string, Source> sources_;
  /// Sizes that the current part computes, and that only later ones can therefore use.
  std::vector<Input> unread_;
};

}  // namespace

bool hasControlFlow(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const auto& node) { return isControlFlow(*node) || bindsSize(*node); });
}

ControlPlan splitControlFlow(const Graph& graph) {
  Values inputs(graph.placeholders().size());
  Values results(std::ranges::count(graph.outputs, OutputSpec::Kind::Result, &OutputSpec::kind));
  std::iota(inputs.begin(), inputs.end(), 0);
  std::iota(results.begin(), results.end(), inputs.size());
  ControlPlan plan{.valueCount = inputs.size() + results.size()};
  Splitter(plan, graph, nullptr).split(inputs, results);
  return plan;
}

}  // namespace ingot
