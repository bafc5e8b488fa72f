// The examples of docs/tracing.md, in its order. Writes a few files into the current folder.
#include <ingot/ingot.h>

#include "examples/show.h"

using namespace ingot;

namespace {

Tensor shift(const Tensor& x, const Tensor& step) {
  add_(select(x, 0, 0), step);
  return relu(x) * 2;
}

void threeWays() {
  const Tensor x = fromValues(DType::F32, {2, 2}, {1, -2, 3, -4});
  const Tensor step = fromValues(DType::F32, {2}, {10, 20});
  show(shift(clone(x), step));
  show(shift(metaTensor(DType::F32, {1000000, 2}), metaTensor(DType::F32, {2})));

  const TracedGraph graph = trace(shift, {{"x", x}, {"step", step}});
  std::cout << graph.str();
  graph.save("shift.fx");
  CompiledFunction compiled = graph.compile();
  compiled.save("shift.ingot");
  show(compiled({x, step})[0]);
  show(x);
}

void anyOperator() {
  const Tensor x = fromValues(DType::F32, {3}, {3, 1, 2});
  const Tensors sorted = call("aten.sort.default", {x, -1, true}).toTensors();
  call("aten._foreach_mul_.Scalar", {sorted, 10});
  show(sorted[0]);
}

void parametersAndState() {
  Parameters parameters;
  parameters.set("total", zeros({2}));
  const auto accumulate = [&](const Tensor& x) { return add_(parameters.at("total"), x); };
  const Tensor x = fromValues(DType::F32, {2}, {1, 2});
  CompiledFunction compiled = trace(accumulate, {{"x", x}}, parameters).compile();
  compiled({x});
  show(compiled({x})[0]);
  show(parameters.at("total"));
}

void dynamicSizes() {
  const Sym n = Sym::symbol("n", {.min = 1, .max = 4});
  const auto positions = [](const Tensor& x) { return x + arange(x.size(0)) * x.size(0); };
  CompiledFunction compiled = trace(positions, {{"x", metaTensor(DType::F32, {n}, {"cpu"})}}).compile();
  show(compiled({zeros({3})})[0]);
  showError([&] { compiled({zeros({5})}); });
}

Tensor halveIfLarge(const Tensor& x) {
  if (gt(sum(x), 10).item<bool>()) return x / 2;
  return x;
}

void branching() {
  show(halveIfLarge(full({2}, 8)));
  showError([] { trace(halveIfLarge, {{"x", zeros({2})}}); });
}

void storageIdentity() {
  const Tensor out = zeros({0});
  const Tensor alias = view(out, {0});
  addOut(out, full({2}, 1), 2);
  show(out);
  std::cout << "same storage: " << (alias.storage() == out.storage()) << '\n';
}

void checkingKernels() {
  const auto careless = [](const Args& args) { return set_(args[0].toTensor(), args[0].toTensor() * 2); };
  Operator twice =
      defineOperator({.schema = "demo::twice_(Tensor(a!) x) -> Tensor(a!)", .decomposition = careless});
  const StorageChecks checks;
  showError([&] { call(twice, {zeros({2})}); });
  twice.swapsStorage = true;
  showError([&] { call(twice, {zeros({2})}); });
}

void changedInputs() {
  const auto accumulate = [](const Tensor& total, const Tensor& x) { add_(total, x); };
  CompiledFunction compiled = trace(accumulate, {{"total", zeros({2})}, {"x", zeros({2})}}).compile();
  const Tensor grid = fromValues(DType::F32, {2, 2}, {1, 2, 3, 4});
  compiled({select(grid, 1, 0), select(grid, 1, 1)});
  show(grid);
  showError([&] { compiled({select(grid, 1, 0), select(grid, 0, 0)}); });
}

void withoutWrites() {
  std::cout << trace(functionalize(shift), {{"x", zeros({2, 2})}, {"step", zeros({2})}}).str();
}

}  // namespace

int main() {
  for (const auto example : {threeWays, anyOperator, parametersAndState, dynamicSizes, branching,
                             storageIdentity, checkingKernels, changedInputs, withoutWrites}) {
    example();
    std::cout << '\n';
  }
}
