#include <ingot/trace.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/api/plain_inputs.h"
#include "compiler/artifact/snapshot.h"
#include "compiler/artifact/writer.h"
#include "compiler/driver/driver.h"
#include "compiler/files/output_file.h"
#include "compiler/files/strided_copy.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/sym/authorship.h"
#include "passes/analysis/required_layouts.h"
#include "passes/normalize/unwrap_subclasses.h"

namespace ingot {
namespace {

/// The values that one call gives to size symbols, which a subclass's own sizes and attributes may mention.
class Symbols {
 public:
  void learn(const Tensor& model, const Tensor& given) {
    for (int64_t dim = 0; dim < std::min(model.rank(), given.rank()); ++dim) {
      const Sym size = resolve(model.size(dim));
      if (size.terms().size() != 1 || size.terms().front().factors.size() != 1) continue;
      const Term& term = size.terms().front();
      if (term.factors.front()->kind != Atom::Kind::Symbol) continue;
      values_.emplace(term.factors.front()->name,
                      (given.size(dim).value() - size.constantTerm()) / term.coefficient);
    }
  }

  Sym resolve(const Sym& size) const {
    return substitute(size, [&](const Atom& leaf) -> std::optional<Sym> {
      const auto found = values_.find(leaf.name);
      return found == values_.end() ? std::nullopt : std::optional<Sym>(found->second);
    });
  }
  Arg resolveAll(const Arg& value) const {
    return value.mapLeaves(
        [&](const Arg& leaf) { return leaf.is<Sym>() ? Arg(resolve(leaf.toSym())) : leaf; });
  }
  Keywords resolveAll(Keywords attributes) const {
    for (Keyword& attribute : attributes) attribute.value = resolveAll(attribute.value);
    return attributes;
  }

 private:
  std::unordered_map<std::string, int64_t> values_;
};

std::string kindOf(const Tensor& tensor) {
  return tensor.isSubclass() ? "the subclass " + tensor.meta().subclass : "a plain tensor";
}

/// Calls `visit` on each pair of subclasses or plain tensors, innermost first, and refuses any other
/// structure.
void zipInput(const std::string& name, const Tensor& model, const Tensor& given,
              const std::function<void(const std::string&, const Tensor&, const Tensor&)>& visit) {
  if (model.isSubclass() ? !SubclassTensor::of(model).subclass.isInstance(given) : given.isSubclass()) {
    fail("input '{}' is {}, but was traced as {}{}", name, kindOf(given), kindOf(model),
         kindOf(given) == kindOf(model) ? ", with another definition" : "");
  }
  if (model.isSubclass()) {
    const SubclassTensor& instance = SubclassTensor::of(model);
    for (size_t i = 0; i < instance.inner.size(); ++i) {
      zipInput(name + "." + instance.subclass.definition().innerNames[i], instance.inner[i],
               SubclassTensor::of(given).inner[i], visit);
    }
  }
  visit(name, model, given);
}

/// The runtime checks the plain tensors, but the code was also specialized to all that is around them.
void checkSubclass(const std::string& name, const Tensor& model, const Tensor& given,
                   const Symbols& symbols) {
  if (given.dtype() != model.dtype() || Arg(given.sizes()) != symbols.resolveAll(model.sizes())) {
    fail("input '{}' is {}, but was traced as {}", name, given.meta().str(), model.meta().str());
  }
  if (!std::ranges::is_permutation(SubclassTensor::of(given).attributes,
                                   symbols.resolveAll(SubclassTensor::of(model).attributes))) {
    fail("input '{}' has other attributes than the {} that was traced; trace again", name,
         model.meta().subclass);
  }
}

/// Takes the plain tensors from output `next` on.
Tensor resultLike(const Tensor& model, const Symbols& symbols, runtime::Context& context, size_t& next) {
  if (!model.isSubclass()) {
    const ingot_tensor output = context.output(next);
    const std::span<const int64_t> sizes = runtime::sizes(output);
    Tensor result = Tensor::allocate(artifact::fromRuntime(output.dtype), Shape(sizes.begin(), sizes.end()));
    context.bindOutput(next++, result.bytes());
    return result;
  }
  const SubclassTensor& instance = SubclassTensor::of(model);
  Tensors inner;
  for (const Tensor& part : instance.inner) inner.push_back(resultLike(part, symbols, context, next));
  return instance.subclass.wrap(
      std::move(inner), symbols.resolveAll(instance.attributes),
      TensorMeta::contiguous(model.dtype(), symbols.resolveAll(model.sizes()).toShape()));
}

}  // namespace

struct CompiledFunction::State {
  runtime::Context context;
  std::vector<Input> inputs;
  Tensors results;
  std::vector<RequiredLayout> layouts;

  Symbols checkInputs(const Tensors& given) const {
    Symbols symbols;
    for (size_t i = 0; i < inputs.size(); ++i) {
      zipInput(inputs[i].name, inputs[i].example, given[i],
               [&](const std::string& name, const Tensor& model, const Tensor& tensor) {
                 if (!tensor.isSubclass() && !tensor.hasData()) fail("input '{}' has no data", name);
                 symbols.learn(model, tensor);
                 if (tensor.isSubclass()) checkSubclass(name, model, tensor, symbols);
               });
    }
    return symbols;
  }

  /// Gives the tensors that the program sees: the inputs, or row-major copies of them.
  Tensors bind(const PlainInputs& plain) {
    Tensors staged;
    for (const PlainInputs::Entry& input : plain.entries()) {
      if (isWritten(staged.size())) plain.checkWritable(input);
      if (!isComputable(input.meta.dtype))
        fail("input '{}' has the dtype {}, which is not supported", input.name, torchName(input.meta.dtype));
      checkLayout(input);
      const Tensor dense = toRowMajor(input.tensor);
      const Dims sizes = Arg(dense.sizes()).toDims();
      context.bindInput(staged.size(),
                        {dense.rawData(), artifact::toRuntime(dense.dtype()), sizes.size(), sizes.data()});
      staged.push_back(dense);
    }
    return staged;
  }

  void checkLayout(const PlainInputs::Entry& input) const {
    const auto layout = std::ranges::find(layouts, input.name, &RequiredLayout::input);
    if (layout == layouts.end() || layout->admits(input.meta)) return;
    fail(
        "input '{}' is {} at offset {}, but was traced as {} at offset {}, and the function depends on where "
        "its elements lie; lay it out like the example, or trace again",
        input.name, input.meta.str(), input.meta.offset.str(), layout->example.str(),
        layout->example.offset.str());
  }

  bool isWritten(size_t input) const {
    return context.program().entries().front()->inputs[input]->written != 0;
  }
};

CompiledFunction TracedGraph::compile(const std::vector<std::string>& cpus) const {
  const AuthorScope own(kIngotCode);
  const HandlerScope scope(denseHandler());
  UnwrappedGraph plain = unwrapSubclasses(*graph_, definitions_);
  const artifact::Contents contents = ingot::compile(plain.graph, {.cpus = cpus});
  runtime::Context context(artifact::load(contents));
  std::vector<Input> inputs;
  for (const Node* placeholder : graph_->placeholders())
    inputs.push_back({placeholder->target, plain.inputs[inputs.size()]});
  // The program has no output for a result that is None.
  std::erase_if(plain.results, [](const Tensor& result) { return !result.defined(); });
  return CompiledFunction(std::make_shared<CompiledFunction::State>(CompiledFunction::State{
      std::move(context), std::move(inputs), std::move(plain.results), requiredLayouts(plain.graph)}));
}

Tensors CompiledFunction::operator()(const Tensors& inputs) {
  State& state = *state_;
  if (inputs.size() != state.inputs.size())
    fail("the function takes {} tensors, but got {}", state.inputs.size(), inputs.size());
  PlainInputs plain;
  for (size_t i = 0; i < inputs.size(); ++i) plain.add(state.inputs[i].name, inputs[i]);
  const Symbols symbols = state.checkInputs(inputs);
  try {
    const Tensors staged = state.bind(plain);
    Tensors results;
    size_t next = 0;
    for (const Tensor& model : state.results)
      results.push_back(resultLike(model, symbols, state.context, next));
    state.context.run();
    for (size_t i = 0; i < staged.size(); ++i) {
      if (!state.isWritten(i)) continue;
      const Tensor& input = plain.entries()[i].tensor;
      if (staged[i].impl() != input.impl()) copyElements(staged[i], input);
      ++input.storage()->version;
    }
    return results;
  } catch (const runtime::Error& error) {
    throw Error(error.what());
  }
}

void CompiledFunction::save(const std::string& path) const {
  OutputFile file(path);
  artifact::Snapshot(state_->context).write([&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
}

runtime::Context& CompiledFunction::context() { return state_->context; }

}  // namespace ingot
