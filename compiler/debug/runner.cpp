#include "compiler/debug/runner.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/debug/comparison.h"
#include "passes/analysis/effects.h"

namespace ingot::debug {
namespace {

Graph withOwnState(const Graph& graph) {
  Graph copy = graph.clone();
  const Effects effects(graph);
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> storages;
  for (auto& [name, attribute] : copy.attributes) {
    if (!attribute.tensor.hasData() || !effects.isState(attribute)) continue;
    const Storage& original = *attribute.tensor.storage();
    std::shared_ptr<Storage>& own = storages[&original];
    if (!own) {
      own = Storage::allocate(std::ssize(original.bytes));
      std::ranges::copy(original.bytes, own->bytes.begin());
    }
    attribute.tensor = Tensor::fromStorage(attribute.tensor.meta(), own);
  }
  return copy;
}

}  // namespace

NamedTensors Runner::compiled(const Graph& graph, const NamedTensors& inputs) const {
  return compileAndRun(graph, copyOf(inputs));
}

NamedTensors Runner::interpreted(const Graph& graph, const NamedTensors& inputs,
                                 const Observer& observer) const {
  return interpretInPlace(withOwnState(graph), copyOf(inputs), observer);
}

}  // namespace ingot::debug
