#include "tools/cli/inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/artifact/writer.h"
#include "compiler/model/random_tensor.h"
#include "ir/formats/text/sym_syntax.h"
#include "ir/graph/symbols.h"
#include "ir/support/error_context.h"
#include "ir/support/suggestion.h"
#include "tools/cli/report.h"

namespace ingot::cli {
namespace {

std::string describe(const Signature& signature) {
  std::vector<std::string> items;
  for (const Signature::Input& input : signature.inputs) {
    items.push_back(input.type ? input.name + ": " + formatType(input.type->dtype, input.type->sizes)
                               : input.name);
  }
  return items.empty() ? "no inputs" : fmt::format("{}", fmt::join(items, ", "));
}

void checkNames(const NamedTensors& given, const Signature& signature) {
  std::vector<std::string> problems;
  std::vector<std::string> missing;
  for (const Signature::Input& input : signature.inputs) {
    if (std::ranges::count(given, input.name, &NamedTensor::name) > 0) continue;
    problems.push_back(fmt::format("input {} is missing", input.name));
    missing.push_back(input.name);
  }
  for (const NamedTensor& tensor : given) {
    if (std::ranges::count(signature.inputs, tensor.name, &Signature::Input::name) == 0) {
      problems.push_back(
          fmt::format("there is no input named {}{}", tensor.name, didYouMean(tensor.name, missing)));
    }
  }
  constexpr size_t kMostProblems = 8;
  if (problems.size() > kMostProblems) {
    problems[kMostProblems] = "...";
    problems.resize(kMostProblems + 1);
  }
  if (!problems.empty()) fail("{}\n  the model takes {}", fmt::join(problems, "; "), describe(signature));
}

void checkType(const Signature::Input& input, const Tensor& given) {
  if (!input.type) return;
  const TensorMeta& wanted = *input.type;
  const auto mayFit = [](const Sym& size, const Sym& actual) { return !size.isConstant() || size == actual; };
  if (wanted.dtype == given.dtype() && std::ranges::equal(wanted.sizes, given.sizes(), mayFit)) return;
  fail("input {} has the wrong {}: it must be {}, but is {}", input.name,
       wanted.dtype == given.dtype() ? "shape" : "dtype", formatType(wanted.dtype, wanted.sizes),
       formatType(given.dtype(), given.sizes()));
}

/// One choice of values for the size symbols, each made when the symbol is first met.
class SizeChoice {
 public:
  SizeChoice(int attempt, std::mt19937_64& generator) : attempt_(attempt), generator_(generator) {}

  int64_t evaluate(const Sym& size) {
    return substitute(size,
                      [&](const Atom& symbol) -> std::optional<Sym> {
                        if (!values_.contains(symbol.name)) values_[symbol.name] = choose(symbol.range);
                        return values_[symbol.name];
                      })
        .value();
  }

  bool meets(const std::vector<Guard>& guards) {
    return std::ranges::all_of(guards, [&](const Guard& guard) { return evaluate(guard.condition) != 0; });
  }

 private:
  int64_t choose(Range range) {
    constexpr int64_t kUsualSize = 8;
    const int64_t low = std::clamp<int64_t>(attempt_ == 0 ? kUsualSize : 2, range.min, range.max);
    const uint64_t spread = std::min<uint64_t>(range.max - low, 4 * static_cast<uint64_t>(attempt_));
    return low + static_cast<int64_t>(generator_() % (spread + 1));
  }

  int attempt_;
  std::mt19937_64& generator_;
  std::map<std::string, int64_t> values_;
};

Tensor seededTensor(const Signature::Input& input, SizeChoice& choice, std::mt19937_64& generator) {
  if (!input.type) fail("cannot make up the input {}, which has no annotation; give --inputs", input.name);
  Shape sizes;
  for (const Sym& size : input.type->sizes) sizes.emplace_back(choice.evaluate(size));
  Tensor tensor = Tensor::allocate(input.type->dtype, sizes);
  if (input.value) {
    *tensor.data<int64_t>() = choice.evaluate(*input.value);
  } else {
    fillRandomly(*tensor.storage(), tensor.dtype(), -1, 1, generator);
  }
  return tensor;
}

}  // namespace

Signature Signature::of(const Graph& graph) {
  // The other guards are on sizes that depend on data.
  SymbolNames given;
  for (const Node* node : graph.placeholders()) addSymbols(node->annotation, given);
  Signature signature;
  std::ranges::copy_if(graph.guards, std::back_inserter(signature.guards), [&](const Guard& guard) {
    return std::ranges::includes(given, symbolsOf(guard.condition));
  });
  for (const Node* node : graph.placeholders()) {
    Input input{.name = node->target};
    if (node->annotation.kind == Annotation::Kind::Tensor) input.type = node->meta();
    if (node->annotation.kind == Annotation::Kind::Int)
      input = {node->target, TensorMeta::contiguous(DType::I64, {}), node->annotation.scalar};
    signature.inputs.push_back(std::move(input));
  }
  return signature;
}

Signature Signature::of(const ingot_entry_info& entry) {
  // A symbol that is a size on its own has that size's range.
  std::map<std::string, Range> ranges;
  for (const ingot_port_info* port : runtime::inputs(entry)) {
    for (size_t dim = 0; dim < port->rank; ++dim)
      ranges[port->size_formulas[dim]] = {port->min_sizes[dim], port->max_sizes[dim]};
  }
  SymbolTable symbols;
  for (const auto& [formula, range] : ranges) {
    if (python::isIdentifier(formula)) symbols.declare(formula, range);
  }
  Signature signature;
  for (const auto& [formula, range] : ranges) {
    const Sym size = symbols.exact(python::parseExpression(formula));
    signature.guards.push_back({isLessEqual(range.min, size)});
    if (range.max != kUnbounded) signature.guards.push_back({isLessEqual(size, range.max)});
  }
  for (const ingot_port_info* port : runtime::inputs(entry)) {
    Shape sizes;
    for (size_t dim = 0; dim < port->rank; ++dim)
      sizes.push_back(symbols.exact(python::parseExpression(port->size_formulas[dim])));
    signature.inputs.push_back(
        {port->name, TensorMeta::contiguous(artifact::fromRuntime(port->dtype), sizes)});
  }
  return signature;
}

NamedTensors readInputs(const std::string& path, const Signature& signature) {
  if (path.empty()) {
    if (!signature.inputs.empty()) fail("--inputs is missing; the model takes {}", describe(signature));
    return {};
  }
  const InputFile file = InputFile::read(path);
  NamedTensors given = readTensors(file);
  return withContext(file.name(), [&] {
    if (given.size() == 1 && given[0].name.empty()) {
      if (signature.inputs.size() != 1)
        fail("a .npy file holds one tensor, but the model takes {}", describe(signature));
      given[0].name = signature.inputs[0].name;
    }
    checkNames(given, signature);
    NamedTensors ordered;
    for (const Signature::Input& input : signature.inputs) {
      ordered.push_back(*std::ranges::find(given, input.name, &NamedTensor::name));
      checkType(input, ordered.back().tensor);
    }
    return ordered;
  });
}

void annotateInputs(Graph& graph, const NamedTensors& inputs) {
  const std::vector<Node*> placeholders = graph.placeholders();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (placeholders[i]->annotation.kind == Annotation::Kind::Unknown)
      placeholders[i]->annotation = Annotation::of(inputs[i].tensor.meta());
  }
}

NamedTensors seededInputs(uint64_t seed, const Signature& signature) {
  constexpr int kAttempts = 1000;
  std::mt19937_64 generator(seed);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    SizeChoice choice(attempt, generator);
    if (!choice.meets(signature.guards)) continue;
    NamedTensors inputs;
    for (const Signature::Input& input : signature.inputs)
      inputs.push_back({input.name, seededTensor(input, choice, generator)});
    return inputs;
  }
  for (const Guard& guard : signature.guards) {
    if (guard.condition == 0) fail("no input can meet {}", guard.message);
  }
  fail("found no sizes that meet the model's guards; give --inputs");
}

}  // namespace ingot::cli
