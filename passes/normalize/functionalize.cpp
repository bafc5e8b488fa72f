#include <algorithm>
#include <map>

#include "ir/dispatch/functionalizer.h"
#include "ir/dispatch/storage_views.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"
#include "passes/analysis/effects.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

/// The storage position after the last element.
int64_t endOf(const TensorMeta& meta) {
  Sym end = meta.offset + 1;
  for (size_t dim = 0; dim < meta.sizes.size(); ++dim)
    end += (meta.sizes[dim] - 1) * max(meta.strides[dim], 0);
  return (meta.numel() == 0 ? meta.offset : end).value();
}

bool overlapsPartly(const TensorMeta& a, const TensorMeta& b) {
  if (a == b) return false;
  return a.dtype != b.dtype || (a.offset.value() < endOf(b) && b.offset.value() < endOf(a));
}

/// The argument that an unknown operator writes by ATen's conventions, if any.
Arg* writtenArgument(Node& node) {
  const auto out = std::ranges::find(node.keywords, "out", &Keyword::name);
  if (out != node.keywords.end()) return &out->value;
  const std::string_view name = familyOf(node);
  const bool inPlace = name.ends_with("__") ? name.starts_with("__i") : name.ends_with('_');
  return inPlace && !node.args.empty() ? &node.args.front() : nullptr;
}

/// Whether a call that stays opaque because of a subclass gives aliases of its first argument.
bool makesSubclassAliases(const Node& node) {
  if (node.args.empty()) return false;
  if (node.target == kWrapTarget || node.target == kInnerTarget) return true;
  const Operator* op = OperatorTable::builtin().find(node.target);
  return op != nullptr && op->schema.text.find("-> Tensor(a)") != std::string::npos;
}

class Functionalization : public Retrace {
 public:
  explicit Functionalization(const Graph& graph)
      : Retrace(graph, Tracer::Level::Operators), effects_(graph), functionalizer_(tracer()) {
    for (const auto& node : graph.nodes()) {
      if (node->kind == Node::Kind::GetAttr) noteUse(node->target);
    }
    for (const OutputSpec& output : graph.outputs) {
      if (output.kind == OutputSpec::Kind::AttributeWrite) noteUse(output.name);
    }
  }

  Graph functionalize() {
    const HandlerScope scope(functionalizer_);
    const Args inputs =
        mapTensors(traceInputs(), [&](const Tensor& input) { return functionalizer_.wrap(input); });
    const std::vector<Node*> placeholders = source().placeholders();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is<Tensor>()) inputs_.emplace_back(placeholders[i]->target, inputs[i].toTensor());
    }
    const Args outputs = run(source(), inputs);
    tracer().setSource({});
    Args results = takeResults(
        mapTensors(outputs, [&](const Tensor& output) { return functionalizer_.unwrap(output); }));
    for (const auto& [name, wrapper] : inputs_)
      addWriteBack(results, OutputSpec::Kind::InputWrite, name, wrapper);
    for (const auto& [name, wrapper] : bases_)
      addWriteBack(results, OutputSpec::Kind::AttributeWrite, name, wrapper);
    return tracer().finish(results);
  }

 private:
  void noteUse(const std::string& name) {
    const auto found = source().attributes.find(name);
    if (found != source().attributes.end() && effects_.isState(found->second)) {
      sharers_[found->second.tensor.storage().get()].emplace(name, found->second.tensor.meta());
    }
  }

  /// Keeps the results, and performs the write-backs that the graph had, so that they merge with its other
  /// writes.
  Args takeResults(const Args& values) {
    const std::vector<OutputSpec>& specs = source().outputs;
    if (specs.size() != values.size())
      fail("the graph returns {} values, but describes {}", values.size(), specs.size());
    Args results;
    tracer().graph().outputs.clear();
    for (size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].kind == OutputSpec::Kind::Result) {
        results.push_back(values[i]);
        tracer().graph().outputs.push_back(specs[i]);
      } else {
        prim::write(destinationOf(specs[i]), values[i].toTensor());
      }
    }
    return results;
  }

  Tensor destinationOf(const OutputSpec& write) {
    if (write.kind == OutputSpec::Kind::AttributeWrite && source().attributes.contains(write.name))
      return wrapperOf(write.name);
    for (const auto& [name, wrapper] : inputs_) {
      if (write.kind == OutputSpec::Kind::InputWrite && name == write.name) return wrapper;
    }
    fail("the graph writes to {}, which it does not have", write.name);
  }

  void addWriteBack(Args& results, OutputSpec::Kind kind, const std::string& name, const Tensor& wrapper) {
    if (!functionalizer_.wasWritten(wrapper)) return;
    results.emplace_back(functionalizer_.unwrap(wrapper));
    tracer().graph().outputs.push_back({.kind = kind, .name = name});
  }

  Tensor baseOf(const std::string& name) {
    Tensor& wrapper = bases_[name];
    if (!wrapper.defined())
      wrapper = functionalizer_.wrap(tracer().attribute(name, tracer().graph().attributes.at(name)));
    return wrapper;
  }

  /// Attributes that share written memory must share a base.
  Tensor wrapperOf(const std::string& name) {
    const Tensor& tensor = source().attributes.at(name).tensor;
    const auto found = sharers_.find(tensor.storage().get());
    if (found == sharers_.end()) return baseOf(name);
    for (const auto& first : found->second) {
      for (const auto& second : found->second) {
        if (overlapsPartly(first.second, second.second)) return viewOfStorage(tensor, found->second);
      }
    }
    return baseOf(std::ranges::find_if(found->second, [&](const auto& tied) {
                    return tied.second == tensor.meta();
                  })->first);
  }

  Tensor viewOfStorage(const Tensor& tensor, const std::map<std::string, TensorMeta>& sharers) {
    const auto& [first, narrowest] = *std::ranges::min_element(
        sharers, {}, [](const auto& sharer) { return byteSize(sharer.second.dtype); });
    const auto reach = [unit = byteSize(narrowest.dtype)](const TensorMeta& meta) {
      return endOf(meta) * byteSize(meta.dtype) / unit;
    };
    int64_t size = 0;
    bool isMixed = false;
    for (const auto& [name, meta] : sharers) {
      size = std::max(size, reach(meta));
      isMixed = isMixed || meta.dtype != narrowest.dtype;
    }
    std::string name = sharers.begin()->first + "_storage";
    while (source().attributes.contains(name)) name += "_";
    const TensorMeta flat = TensorMeta::contiguous(isMixed ? bitsType(narrowest.dtype) : narrowest.dtype,
                                                   {size}, tensor.device());
    Attribute whole = source().attributes.at(first);
    whole.tensor = tensor.hasData() ? Tensor::fromStorage(flat, tensor.storage())
                                    : Tensor::withoutData(flat, tensor.storage());
    tracer().graph().attributes.try_emplace(name, std::move(whole));
    const Tensor base = baseOf(name);
    return prim::affine(
        isMixed ? prim::retype(prim::slice(base, 0, 0, reach(tensor.meta())), tensor.dtype()) : base,
        {.sizes = tensor.sizes(), .offsets = {tensor.meta().offset}, .steps = tensor.strides()});
  }

  Tensor attribute(const Node& node, const Attribute& /*attribute*/) override {
    tracer().setSource(node.source);
    Tensor wrapper = wrapperOf(node.target);
    tracer().name(functionalizer_.unwrap(wrapper), node.name);
    return wrapper;
  }

  Arg copyOpaque(Node node) override {
    const bool hidesAliases = makesSubclassAliases(node);
    const auto seal = [&](const Tensor& wrapper) {
      functionalizer_.refuseWrites(
          wrapper, "which shares memory through a tensor subclass; unwrap the subclasses first");
    };
    if (hidesAliases) forEachTensor(node.args.front(), seal);
    Arg* written = writtenArgument(node);
    Arg destinations = written == nullptr ? Arg() : *written;
    const auto unwrap = [&](const Tensor& tensor) { return functionalizer_.unwrapWithLayout(tensor); };
    node.args = mapTensors(node.args, unwrap);
    for (Keyword& keyword : node.keywords) keyword.value = mapTensors(keyword.value, unwrap);
    // The operator still writes, but only to a copy that nothing else sees.
    std::vector<Tensor> copies;
    if (written = writtenArgument(node); written != nullptr) {
      *written = mapTensors(*written, [&](const Tensor& value) {
        return copies.emplace_back(prim::copy(value, pointwiseStrides(value.sizes(), {&value.meta(), 1})));
      });
    }
    const Arg result = tracer().record(std::move(node));
    const bool returnsDestination = destinations.is<Tensor>() && result.is<Tensor>();
    if (returnsDestination) copies = {result.toTensor()};
    size_t next = 0;
    forEachTensor(destinations, [&](const Tensor& destination) { prim::write(destination, copies[next++]); });
    if (returnsDestination) return destinations;
    Arg wrapped = mapTensors(result, [&](const Tensor& value) { return functionalizer_.wrap(value); });
    if (hidesAliases) forEachTensor(wrapped, seal);
    return wrapped;
  }

  void passName(const Node& node, const Arg& result) override {
    // What replaces `add_` is not `add_`, and asking for the written view would rebuild it for nothing.
    if (effects_.hasEffect(node)) return;
    tracer().name(mapTensors(result, [&](const Tensor& tensor) { return functionalizer_.unwrap(tensor); }),
                  node.name);
  }

  Effects effects_;
  Functionalizer functionalizer_;
  std::vector<std::pair<std::string, Tensor>> inputs_;
  std::map<std::string, Tensor> bases_;
  /// The attributes in use, for each storage that is written.
  std::unordered_map<const Storage*, std::map<std::string, TensorMeta>> sharers_;
};

}  // namespace

Graph functionalize(const Graph& graph) {
  if (graph.subgraphs.empty()) return Functionalization(graph).functionalize();
  // Inlining first puts every attribute and write in one graph.
  const Graph flat = rewrite(graph, nullptr);
  return Functionalization(flat).functionalize();
}

}  // namespace ingot
