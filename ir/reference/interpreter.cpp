#include "ir/reference/interpreter.h"

#include <algorithm>
#include <unordered_set>

#include "ir/dispatch/dispatcher.h"
#include "ir/graph/control_flow.h"
#include "ir/kernels/elements.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/replay.h"
#include "ir/replay/transforms.h"
#include "ir/support/error.h"
#include "ir/tensor/overlap.h"

namespace ingot {
namespace {

Tensor contiguousCopy(const Tensor& tensor) { return prim::copy(tensor, contiguousStrides(tensor.sizes())); }

/// A number comes back as a tensor without dimensions.
Tensor asTensor(const Arg& output) {
  const Tensor tensor = output.toTensor();
  return tensor.isNumber() ? prim::full({}, tensor.number(), tensor.dtype()) : tensor;
}

bool holds(const Arg& predicate) {
  const Tensor value = asTensor(predicate);
  if (value.numel() != 1) fail("a condition must have one element, but is {}", value.meta().str());
  return kernels::readAll<double>(value).front() != 0;
}

/// A size of an input, or an input that is a number.
struct Measure {
  const Node* input;
  Sym expected;
  int64_t actual;
};

class Interpreter : public Replay {
 public:
  Interpreter(const Graph& graph, const std::vector<Tensor>& inputs, Observer observer)
      : graph_(&graph),
        placeholders_(graph.placeholders()),
        inputs_(inputs),
        observer_(std::move(observer)) {}

  std::vector<Tensor> interpret() {
    const HandlerScope scope(denseHandler());
    bindSymbols();
    Args values;
    for (size_t i = 0; i < inputs_.size(); ++i) values.push_back(valueFor(*placeholders_[i], inputs_[i]));
    std::vector<uint64_t> versions;
    for (const Tensor& input : inputs_) versions.push_back(input.storage()->version);
    const Args outputs = run(*graph_, values);
    const auto isCopy = [&](size_t i) { return values[i].is<Tensor>() && values[i] != Arg(inputs_[i]); };
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!values[i].is<Tensor>()) continue;
      const Tensor used = values[i].toTensor();
      if (used.storage()->version == (isCopy(i) ? 0 : versions[i])) continue;
      // A copy hides writes from whatever shares the original's memory, and theirs from itself.
      for (size_t other = 0; other < inputs_.size(); ++other) {
        if (isCopy(i) || isCopy(other)) checkApart(i, other);
      }
      if (isCopy(i)) prim::write(inputs_[i], used);
    }
    return finish(outputs);
  }

 private:
  Tensor attribute(const Node& /*node*/, const Attribute& attribute) override {
    if (!attribute.tensor.hasData()) fail("the weight has no data: {}", attribute.whyMissing);
    return attribute.tensor;
  }
  Arg evaluate(const Graph& owner, const Node& node, const Resolver& resolve) override {
    if (isTransform(node))
      return callTransform(owner, node, resolve,
                           [&](const Graph& body, const Args& inputs) { return runApart(body, inputs); });
    if (!isControlFlow(node)) return callNode(node, resolve);
    const Args results = follow(controlCallOf(owner, node), resolve);
    return node.annotation.kind == Annotation::Kind::Tensor && results.size() == 1 ? results[0]
                                                                                   : Arg(results);
  }
  bool keepsValues() const override { return false; }
  void observe(const Node& node, const Arg& value) override {
    if (observer_) observer_(node, value);
  }

  Args follow(const ControlCall& call, const Resolver& resolve) {
    const Args operands = resolve(call.operands).toList();
    if (call.kind == ControlCall::Kind::Cond)
      return runApart(holds(resolve(call.predicate)) ? *call.first : *call.second, operands);
    for (Args carried = resolve(call.carried).toList();;) {
      Args inputs = carried;
      inputs.insert(inputs.end(), operands.begin(), operands.end());
      // Without a trip the results would be the operands themselves.
      if (!holds(runApart(*call.first, inputs)[0])) return mapTensors(carried, contiguousCopy);
      carried = runApart(*call.second, inputs);
    }
  }

  [[noreturn]] void refuse(const Node& input, std::string_view detail = {}) const {
    const Tensor& given = inputs_[std::ranges::find(placeholders_, &input) - placeholders_.begin()];
    const TensorMeta& wanted = input.annotation.tensor;
    fail("input {} must be {}, but is {}{}{}", input.target,
         input.annotation.kind == Annotation::Kind::Tensor
             ? fmt::format("{}{}", shortName(wanted.dtype), toString(wanted.sizes))
             : "a number that fits the graph",
         shortName(given.dtype()), toString(given.sizes()), detail);
  }

  std::vector<Measure> measure() const {
    if (inputs_.size() != placeholders_.size()) {
      fail("the graph takes {} inputs, but got {}", placeholders_.size(), inputs_.size());
    }
    std::vector<Measure> measures;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Node* input = placeholders_[i];
      const Annotation& annotation = input->annotation;
      const Tensor& given = inputs_[i];
      if (!given.hasData()) fail("input {} has no data", input->target);
      if (annotation.kind == Annotation::Kind::Tensor) {
        const TensorMeta& wanted = annotation.tensor;
        if (!wanted.subclass.empty())
          fail("input {} is a {}, which cannot be interpreted", input->target, wanted.subclass);
        if (given.dtype() != wanted.dtype || given.rank() != wanted.rank()) refuse(*input);
        for (int64_t dim = 0; dim < given.rank(); ++dim)
          measures.push_back({input, wanted.sizes[dim], given.size(dim).value()});
      } else if (annotation.kind == Annotation::Kind::Int || annotation.kind == Annotation::Kind::Bool) {
        if (given.rank() != 0 || isFloat(given.dtype())) refuse(*input);
        measures.push_back({input, annotation.scalar, kernels::readAll<int64_t>(given).front()});
      } else if (annotation.kind == Annotation::Kind::Float && given.rank() != 0) {
        refuse(*input);
      }
    }
    return measures;
  }

  /// Binds the one unknown of a size such as `2*s0 + 1`, if it has one.
  bool solve(const Measure& measure) {
    const Sym size = withBindings(measure.expected);
    if (size.terms().size() != 1 || size.terms().front().factors.size() != 1) return false;
    const Term& term = size.terms().front();
    const Atom& symbol = *term.factors.front();
    if (symbol.kind != Atom::Kind::Symbol) return false;
    const int64_t value = (measure.actual - size.constantTerm()) / term.coefficient;
    if (value < symbol.range.min)
      refuse(*measure.input, fmt::format(", and {} must be at least {}", symbol.name, symbol.range.min));
    if (value > symbol.range.max)
      refuse(*measure.input, fmt::format(", and {} must be at most {}", symbol.name, symbol.range.max));
    bind(symbol.name, value);
    return true;
  }

  void bindSymbols() {
    const std::vector<Measure> measures = measure();
    for (bool progress = true; progress;) {
      progress = false;
      for (const Measure& measure : measures) progress = solve(measure) || progress;
    }
    for (const Measure& measure : measures) {
      const Sym expected = withBindings(measure.expected);
      if (!expected.isConstant()) fail("the inputs' sizes do not determine {}", expected.str());
      if (expected == measure.actual) continue;
      refuse(*measure.input, measure.expected.isConstant()
                                 ? ""
                                 : fmt::format(", and {} is {}", measure.expected.str(), expected.str()));
    }
  }

  /// The graph's views were recorded for the annotated layout, and may be impossible in another.
  static Arg valueFor(const Node& input, const Tensor& given) {
    switch (input.annotation.kind) {
      case Annotation::Kind::Bool:
      case Annotation::Kind::Int: return kernels::readAll<int64_t>(given).front();
      case Annotation::Kind::Float: return kernels::readAll<double>(given).front();
      case Annotation::Kind::Tensor: break;
      default: return given;
    }
    const TensorMeta& wanted = input.meta();
    if (!input.annotation.stridesKnown || hasStrides(given.meta(), wanted.strides)) return given;
    const Shape strides = stridesInOrder(given.sizes(), strideOrder(wanted));
    return hasStrides(given.meta(), strides) ? given : prim::copy(given, strides);
  }

  void checkApart(size_t written, size_t other) const {
    if (other == written) return;
    checkWrittenInputIsApart(placeholders_[written]->target, inputs_[written], placeholders_[other]->target,
                             inputs_[other]);
  }

  Tensor destinationOf(const OutputSpec& write) const {
    if (write.kind == OutputSpec::Kind::AttributeWrite) {
      const auto found = graph_->attributes.find(write.name);
      if (found != graph_->attributes.end() && found->second.tensor.hasData()) return found->second.tensor;
    } else if (const auto found = std::ranges::find(placeholders_, write.name, &Node::target);
               found != placeholders_.end()) {
      for (size_t other = 0; other < inputs_.size(); ++other)
        checkApart(found - placeholders_.begin(), other);
      return inputs_[found - placeholders_.begin()];
    }
    fail("the graph writes to {}, which it does not have", write.name);
  }

  std::vector<Tensor> finish(const Args& outputs) const {
    const std::vector<OutputSpec>& specs = graph_->outputs;
    if (specs.size() != outputs.size())
      fail("the graph returns {} values, but describes {}", outputs.size(), specs.size());
    std::unordered_set<const Storage*> overwritten;
    for (const OutputSpec& spec : specs) {
      if (spec.kind != OutputSpec::Kind::Result) overwritten.insert(destinationOf(spec).storage().get());
    }
    // Every output is read before any write-back is stored.
    std::vector<Tensor> values;
    for (const Arg& output : outputs) {
      const Tensor value = asTensor(output);
      values.push_back(value.defined() && overwritten.contains(value.storage().get()) ? contiguousCopy(value)
                                                                                      : value);
    }
    std::vector<Tensor> results;
    for (size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].kind == OutputSpec::Kind::Result) {
        results.push_back(values[i]);
      } else {
        prim::write(destinationOf(specs[i]), values[i]);
      }
    }
    return results;
  }

  const Graph* graph_;
  std::vector<Node*> placeholders_;
  std::vector<Tensor> inputs_;
  Observer observer_;
};

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs,
                              const Observer& observer) {
  return Interpreter(graph, inputs, observer).interpret();
}

}  // namespace ingot
