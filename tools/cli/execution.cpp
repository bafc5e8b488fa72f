#include "tools/cli/execution.h"

#include <sys/stat.h>

#include <algorithm>

#include <fmt/format.h>
#include <deque>
#include "compiler/artifact/describe.h"
#include "compiler/artifact/writer.h"
#include "compiler/files/checkpoint.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/generator.h"
#include "ir/reference/interpreter.h"
#include "ir/support/error_context.h"
#include "ir/support/suggestion.h"
#include "passes/normalize/passes.h"
#include "tools/cli/command_line.h"

namespace ingot::cli {
namespace {

std::string changedInputName(const std::string& input) { return "in." + input; }

runtime::Program loadArtifact(const InputFile& file, const std::string& path) {
  // The runtime's own mapping suits huge pages, and is what an application would get.
  struct stat status = {};
  if (path != "-" && ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
    return runtime::Program::load(path);
  try {
    return runtime::Program::fromMemory(file.bytes(), std::make_shared<const InputFile>(file));
  } catch (const runtime::Error& error) {
    fail("{}: {}", file.name(), error.what());
  }
}

/// `sizes` must outlive the result.
ingot_tensor viewOf(const Tensor& tensor, Dims& sizes) {
  for (const Sym& size : tensor.sizes()) sizes.push_back(size.value());
  return {tensor.rawData(), artifact::toRuntime(tensor.dtype()), sizes.size(), sizes.data()};
}

runtime::Program withWeights(const runtime::Program& program, const std::string& path) {
  const auto textOf = [](const std::string& index) { return std::string(InputFile::open(index).text()); };
  NamedTensors tensors;
  for (const std::string& shard : checkpointFiles(path, textOf))
    std::ranges::move(readTensors(InputFile::open(shard)), std::back_inserter(tensors));
  std::deque<Dims> sizes;
  std::vector<ingot_named_tensor> weights;
  for (const auto& [name, tensor] : tensors) {
    weights.push_back({name.c_str(), isSupported(tensor.dtype()) ? viewOf(tensor, sizes.emplace_back())
                                                                 : ingot_tensor{.dtype = INGOT_OTHER_DTYPE}});
  }
  try {
    return program.withWeights(weights);
  } catch (const runtime::Error& error) {
    fail("{}: {}", path, error.what());
  }
}

const ingot_entry_info& entryOf(const runtime::Program& program, const std::string& name) {
  std::vector<std::string> known;
  for (const ingot_entry_info* entry : program.entries()) {
    if (name.empty() || name == entry->name) return *entry;
    known.emplace_back(entry->name);
  }
  fail("there is no entry point named '{}' among {}{}", name, fmt::join(known, ", "),
       didYouMean(name, known));
}

/// The interpreter draws from the thread's generator, or from the graph's once that is decomposed.
void seedGenerators(const Graph& graph, uint64_t seed) {
  const auto own = graph.attributes.find(std::string(kGeneratorName));
  const bool hasOwn = own != graph.attributes.end() && own->second.tensor.hasData() &&
                      own->second.tensor.meta() == newGenerator().meta();
  const Tensor state = hasOwn ? own->second.tensor : denseHandler().generator();
  state.data<int64_t>()[0] = static_cast<int64_t>(seed);
  state.data<int64_t>()[1] = 0;
}

Tensor copyOf(const ingot_tensor& tensor) {
  const std::span<const int64_t> sizes = runtime::sizes(tensor);
  Tensor copy = Tensor::allocate(artifact::fromRuntime(tensor.dtype), Shape(sizes.begin(), sizes.end()));
  std::copy_n(static_cast<const std::byte*>(tensor.data), copy.bytes().size(), copy.rawData());
  return copy;
}

}  // namespace

NamedTensors interpretModel(const Model& model, const NamedTensors& inputs, uint64_t seed,
                            const Observer& observer) {
  seedGenerators(model.graph, seed);
  std::vector<Tensor> tensors;
  std::vector<uint64_t> versions;
  for (const NamedTensor& input : inputs) {
    tensors.push_back(input.tensor);
    versions.push_back(input.tensor.storage()->version);
  }
  const std::vector<Tensor> values =
      withContext(model.name, [&] { return interpret(forgetDevices(model.graph), tensors, observer); });
  NamedTensors results;
  auto value = values.begin();
  for (const OutputSpec& spec : model.graph.outputs) {
    if (spec.kind != OutputSpec::Kind::Result) continue;
    if (value->defined()) results.push_back({spec.name, *value});
    ++value;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tensors[i].storage()->version != versions[i])
      results.push_back({changedInputName(inputs[i].name), tensors[i]});
  }
  return results;
}

Call Call::prepare(const Options& options, const InputSource& getInputs) {
  const InputFile file = InputFile::open(options.file);
  if (artifact::looksLikeArtifact(file.bytes())) {
    if (!options.quantize.empty()) throw UsageError("--quantize needs a model, not an artifact");
    if (!options.precision.empty() || !options.calibrate.empty() || options.tune)
      throw UsageError("--precision, --calibrate and --tune need a model, not an artifact");
    runtime::Program program = loadArtifact(file, options.file);
    if (!options.weights.empty()) program = withWeights(program, options.weights);
    if (program.info().lacks_weights != 0)
      fail("{}: the artifact's weights are external; give them with --weights FILE", file.name());
    return {program, getInputs(Signature::of(entryOf(program, options.entry))), options};
  }
  if (!options.weights.empty() || !options.entry.empty())
    throw UsageError("--entry and --weights need an artifact, not a model");
  Model model = openModel(file, options);
  NamedTensors inputs = getInputs(Signature::of(model.graph));
  annotateInputs(model.graph, inputs);
  return {compileModel(model, options).load(), std::move(inputs), options};
}

Call::Call(const runtime::Program& program, NamedTensors inputs, const Options& options)
    : context_(program), entry_(&entryOf(program, options.entry)), inputs_(std::move(inputs)) {
  context_.select(entry_->name);
  context_.setThreads(options.threads);
  if (options.isSeeded) context_.seed(options.seed);
  for (const auto& [name, tensor] : inputs_) {
    Dims sizes;
    context_.bindInput(name, viewOf(tensor, sizes));
  }
}

NamedTensors Call::run() {
  context_.run();
  const ingot_entry_info& entry = *entry_;
  NamedTensors results;
  for (const ingot_port_info* port : runtime::outputs(entry))
    results.push_back({port->name, copyOf(context_.output(results.size()))});
  for (const ingot_port_info* port : runtime::inputs(entry)) {
    if (port->written == 0) continue;
    results.push_back(
        {changedInputName(port->name), std::ranges::find(inputs_, port->name, &NamedTensor::name)->tensor});
  }
  return results;
}

}  // namespace ingot::cli
