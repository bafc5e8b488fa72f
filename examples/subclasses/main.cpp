// The examples of docs/subclasses.md, in its order. Writes a few files into the current folder.
#include <ingot/ingot.h>

#include "examples/show.h"
#include "examples/subclasses/int8_weight.h"

using namespace ingot;
using int8_weight::kInt8Weight;
using int8_weight::quantize;

namespace {

const Subclass kPair({.name = "Pair", .innerNames = {"a", "b"}, .otherwise = &SubclassCall::onEachInner});

void defining() {
  const Tensor pair = kPair.wrap({full({2}, 1), full({2}, 5)});
  const Tensor result = pair * 2 + 1;
  show(result);
  show(kPair.inner(result, "b"));

  const Tensor nested = -kPair.wrap({pair, result});
  show(kPair.inner(kPair.inner(nested, "b"), "a"));
}

void quantizedWeight() {
  Parameters parameters;
  parameters.set("weight", quantize(fromValues(DType::F32, {2, 4}, {127, 64, 1, -1, -254, 2, 0, 3}), 2));
  const auto layer = [&](const Tensor& x) { return linear(x, parameters.at("weight")); };
  const Tensor x = full({1, 4}, 1);
  const TracedGraph graph = trace(layer, {{"x", x}}, parameters);
  std::cout << graph.str() << graph.str(/*verbose=*/true);

  graph.save("layer.json");
  const TracedGraph loaded = TracedGraph::load("layer.json", {.subclasses = {kInt8Weight}});
  show(layer(x));
  show(loaded.compile()({x})[0]);
  showError([] { TracedGraph::load("layer.json").compile(); });
}

void inputsAndResults() {
  const Tensor pair = kPair.wrap({full({2}, 1), full({2}, 5)});
  const TracedGraph graph = trace([](const Tensor& x) { return x * 3; }, {{"x", pair}});
  std::cout << graph.str() << graph.unwrapped().str();
  const Tensor result = graph.compile()({pair})[0];
  show(result);
  show(kPair.inner(result, "b"));
}

void devicesAndKernels() {
  const Tensor remote = metaTensor(DType::F32, {2}, {"cuda", 0});
  const Tensor pair = kPair.wrap({remote, remote});
  std::cout << "cuda: " << pair.isCuda() << ", cpu: " << pair.isCpu() << ", meta: " << pair.isMeta() << '\n';

  const Subclass opaque({.name = "Opaque", .innerNames = {"value"}});
  showError([&] { relu(opaque.wrap({zeros({2})})); });
}

Arg addInPlace(const SubclassCall& call) {
  const Subclass& type = call.subclass();
  return type.wrap({add_(type.inner(call.tensor(0), "value"), call.tensor(1))});
}

void functionalization() {
  const Subclass greedy(
      {.name = "Greedy", .innerNames = {"value"}, .rules = {{"aten.add.Tensor", addInPlace}}});
  const Tensor outside = zeros({2});
  functionalize([](const Tensor& x) { return x + 1; })({greedy.wrap({outside})});
  show(outside);

  const Tensor inside = zeros({2});
  functionalize([&](const Tensor& x) { return greedy.wrap({x}) + 1; })({inside});
  show(inside);
}

}  // namespace

int main() {
  for (const auto example :
       {defining, quantizedWeight, inputsAndResults, devicesAndKernels, functionalization}) {
    example();
    std::cout << '\n';
  }
}
