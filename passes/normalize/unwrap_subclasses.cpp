#include "passes/normalize/unwrap_subclasses.h"

#include <algorithm>

#include "ir/dispatch/subclass_handler.h"
#include "ir/replay/retrace.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

Tensor withoutData(const Tensor& tensor) {
  return mapPlainTensors(tensor, [](const Tensor& plain) { return Tensor::withoutData(plain.meta()); });
}

class Unwrapping : public Retrace {
 public:
  Unwrapping(const Graph& graph, const Definitions& definitions)
      : Retrace(graph, Tracer::Level::BuiltIn), definitions_(definitions) {}

  UnwrappedGraph unwrap() {
    const HandlerScope scope(tracer());
    UnwrappedGraph unwrapped;
    Args inputs;
    for (Node* placeholder : source().placeholders()) {
      tracer().setSource(placeholder->source);
      const bool isPlain = placeholder->meta().subclass.empty();
      inputs.push_back(isPlain ? tracer().record(*placeholder)
                               : Arg(input(placeholder->target, placeholder, placeholder->annotation)));
      unwrapped.inputs.push_back(withoutData(inputs.back().toTensor()));
    }
    const Args outputs = run(source(), inputs);
    if (outputs.size() != source().outputs.size())
      fail("the graph returns {} values, but describes {}", outputs.size(), source().outputs.size());

    Args plainOutputs;
    tracer().graph().outputs.clear();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const OutputSpec& spec = source().outputs[i];
      const Tensor output = outputs[i].toTensor();
      if (spec.kind == OutputSpec::Kind::Result)
        unwrapped.results.push_back(output.defined() ? withoutData(output) : output);
      forEachPlainTensor(spec.name, output, [&](const std::string& path, const Tensor& plain) {
        tracer().graph().outputs.push_back({.kind = spec.kind, .name = path});
        plainOutputs.emplace_back(plain);
      });
    }
    unwrapped.graph = tracer().finish(plainOutputs);
    return unwrapped;
  }

 private:
  const Subclass& subclassOf(const TensorMeta& meta) const {
    const auto found = std::ranges::find(definitions_.subclasses, meta.subclass,
                                         [](const Subclass& subclass) { return subclass.definition().name; });
    if (found == definitions_.subclasses.end())
      fail("the graph uses the subclass '{}', whose C++ definition was not given", meta.subclass);
    return *found;
  }

  /// The first call of `target` whose arguments are `args`, or null.
  Node* findCall(std::string_view target, const Args& args) const {
    const auto found = std::ranges::find_if(
        source().nodes(), [&](const auto& node) { return node->target == target && node->args == args; });
    return found == source().nodes().end() ? nullptr : found->get();
  }

  /// `node` gives the value in the source graph, and may be null for a plain one.
  Tensor input(const std::string& path, Node* node, const Annotation& annotation) {
    const TensorMeta& meta = annotation.tensor;
    if (meta.subclass.empty()) return tracer().input(path, meta);
    const Subclass& subclass = subclassOf(meta);
    const std::vector<std::string>& names = subclass.definition().innerNames;
    Node* parts = node == nullptr ? nullptr : findCall(kInnerTarget, {node});
    if (parts == nullptr || parts->annotation.items.size() != names.size()) {
      fail("the graph does not describe the {} inner tensors of the input {}", names.size(), path);
    }
    std::vector<Tensor> inner;
    for (size_t i = 0; i < names.size(); ++i) {
      inner.push_back(
          input(path + "." + names[i], findCall(kGetItem, {parts, i}), parts->annotation.items[i]));
    }
    return subclass.wrap(std::move(inner), parts->keywords, meta);
  }

  Arg evaluate(const Graph& owner, const Node& node, const Resolver& resolve) override {
    if (node.target == kWrapTarget || node.target == kInnerTarget) return structure(node, resolve);
    tracer().setSource(node.source);
    for (const Operator& op : definitions_.operators) {
      if (op.schema.target == node.target) return callNode(op, node, resolve);
    }
    bool usesSubclass = false;
    node.forEachInput([&](Node* used) {
      forEachTensor(resolve(used),
                    [&](const Tensor& tensor) { usesSubclass = usesSubclass || tensor.isSubclass(); });
    });
    return usesSubclass ? callNode(node, resolve) : Retrace::evaluate(owner, node, resolve);
  }

  Arg structure(const Node& node, const Resolver& resolve) const {
    if (node.args.size() != 1) fail("expected one argument, but got {}", node.args.size());
    const Arg value = resolve(node.args[0]);
    if (node.target == kWrapTarget)
      return subclassOf(node.meta()).wrap(value.toTensors(), node.keywords, node.meta());
    if (!value.toTensor().isSubclass())
      fail("expected a subclass, but got {}", value.toTensor().meta().str());
    return SubclassTensor::of(value.toTensor()).inner;
  }

  const Definitions& definitions_;
};

}  // namespace

UnwrappedGraph unwrapSubclasses(const Graph& graph, const Definitions& definitions) {
  return Unwrapping(graph, definitions).unwrap();
}

}  // namespace ingot
