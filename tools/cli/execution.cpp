#include "tools/cli/execution.h"

#include <sys/stat.h>

#include <algorithm>

#include "compiler/artifact/describe.h"
#include "compiler/artifact/writer.h"
#include "ir/error_context.h"
#include "ir/interpreter.h"
#include "ir/kernels/elements.h"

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

Tensor copyOf(const ingot_tensor& tensor) {
  const std::span<const int64_t> sizes = runtime::sizes(tensor);
  Tensor copy = Tensor::allocate(artifact::fromRuntime(tensor.dtype), Shape(sizes.begin(), sizes.end()));
  std::copy_n(static_cast<const std::byte*>(tensor.data), copy.bytes().size(), copy.rawData());
  return copy;
}

}  // namespace

NamedTensors interpretModel(const Model& model, const NamedTensors& inputs) {
  std::vector<Tensor> tensors;
  std::vector<uint64_t> versions;
  for (const NamedTensor& input : inputs) {
    tensors.push_back(input.tensor);
    versions.push_back(input.tensor.storage()->version);
  }
  const std::vector<Tensor> values = withContext(model.name, [&] { return interpret(model.graph, tensors); });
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
    const runtime::Program program = loadArtifact(file, options.file);
    return {program, getInputs(Signature::of(*program.entries()[0])), options.threads};
  }
  const Model model = openModel(file, options);
  NamedTensors inputs = getInputs(Signature::of(model.graph));
  return {compileModel(model, options).load(), std::move(inputs), options.threads};
}

Call::Call(const runtime::Program& program, NamedTensors inputs, int threads)
    : context_(program), inputs_(std::move(inputs)) {
  context_.setThreads(threads);
  for (const auto& [name, tensor] : inputs_) {
    std::vector<int64_t> sizes;
    for (const Sym& size : tensor.sizes()) sizes.push_back(size.value());
    context_.bindInput(name,
                       {tensor.rawData(), artifact::toRuntime(tensor.dtype()), sizes.size(), sizes.data()});
  }
}

NamedTensors Call::run() {
  context_.run();
  const ingot_entry_info& entry = *context_.program().entries()[0];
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

std::vector<double> elementsOf(const Tensor& tensor) {
  if (!isComputable(tensor.dtype())) fail("cannot read values of the dtype {}", torchName(tensor.dtype()));
  return kernels::readAll<double>(tensor);
}

}  // namespace ingot::cli
