#include "compiler/driver/trial.h"

#include <algorithm>

#include "compiler/artifact/writer.h"
#include "ir/primitives/primitives.h"
#include "ir/support/error.h"

namespace ingot {

Trial::Trial(const artifact::Contents& contents) try
    : context(artifact::load(contents)), entry_(context.program().entries().front()) {
  context.seed(0);
} catch (const runtime::Error& error) {
  throw Error(error.what());
}

void Trial::select(const std::string& entry) {
  context.select(entry);
  entry_ = *std::ranges::find(context.program().entries(), entry,
                              [](const ingot_entry_info* each) { return std::string_view(each->name); });
}

std::vector<Tensor> Trial::run(const NamedTensors& inputs) try {
  std::vector<Tensor> copies;
  for (const auto& [name, tensor] : inputs) {
    const Tensor& copy = copies.emplace_back(prim::copy(tensor, contiguousStrides(tensor.sizes())));
    const Dims sizes = Arg(copy.sizes()).toDims();
    const ingot_tensor view{copy.rawData(), artifact::toRuntime(copy.dtype()), sizes.size(), sizes.data()};
    name.empty() ? context.bindInput(copies.size() - 1, view) : context.bindInput(name, view);
  }
  context.run();
  std::vector<Tensor> results;
  while (results.size() < entry_->output_count) {
    const ingot_tensor output = context.output(results.size());
    auto storage = std::make_shared<Storage>(
        Storage{.bytes = {static_cast<std::byte*>(output.data), runtime::byteSize(output)}});
    const Shape sizes(output.sizes, output.sizes + output.rank);
    results.push_back(Tensor::fromStorage(TensorMeta::contiguous(artifact::fromRuntime(output.dtype), sizes),
                                          std::move(storage)));
  }
  return results;
} catch (const runtime::Error& error) {
  throw Error(error.what());
}

}  // namespace ingot
