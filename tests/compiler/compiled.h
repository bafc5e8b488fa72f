// Running compiled code beside the reference interpreter.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/artifact/writer.h"
#include "compiler/backends/cpu/machine.h"
#include "compiler/driver/driver.h"
#include "ir/primitives/primitives.h"
#include "ir/reference/interpreter.h"
#include "tests/ir/tensors.h"

namespace ingot::test {

/// One processor name for each vector width that this machine can run.
inline std::vector<std::string> runnableCpus() {
  const cpu::Machine host = cpu::Machine::named("native");
  std::vector<std::string> names = {"native"};
  if (host.architecture != "x86_64") return names;
  if (host.target.lanes > 8) names.emplace_back("x86-64-v3");
  if (host.target.lanes > 4) names.emplace_back("x86-64-v2");
  return names;
}

inline Tensors copiesOf(const Tensors& tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors)
    copies.push_back(prim::copy(tensor, contiguousStrides(tensor.sizes())));
  return copies;
}

class Compiled {
 public:
  explicit Compiled(const Graph& graph, const std::string& cpu = "native")
      : Compiled(graph, CompileOptions{.cpus = {cpu}}) {}
  Compiled(const Graph& graph, const CompileOptions& options)
      : context_(artifact::load(compile(graph, options))) {}

  /// The results, and then the inputs as the call leaves them.
  Tensors operator()(const Tensors& given) { return runInPlace(copiesOf(given)); }

  Tensors runInPlace(const Tensors& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Dims sizes = Arg(inputs[i].sizes()).toDims();
      ingot_tensor tensor{};
      tensor.data = inputs[i].rawData();
      tensor.dtype = artifact::toRuntime(inputs[i].dtype());
      tensor.rank = sizes.size();
      tensor.sizes = sizes.data();
      context_.bindInput(i, tensor);
    }
    context_.run();
    Tensors results;
    for (size_t i = 0; i < context_.program().entries().front()->output_count; ++i) {
      const ingot_tensor output = context_.output(i);
      results.push_back(Tensor::allocate(artifact::fromRuntime(output.dtype),
                                         Shape(output.sizes, output.sizes + output.rank)));
      std::copy_n(static_cast<const std::byte*>(output.data), runtime::byteSize(output),
                  results.back().rawData());
    }
    results.insert(results.end(), inputs.begin(), inputs.end());
    return results;
  }

 private:
  runtime::Context context_;
};

inline Tensors interpreted(const Graph& graph, const Tensors& given) {
  const Tensors inputs = copiesOf(given);
  Tensors results = interpret(graph, inputs);
  results.insert(results.end(), inputs.begin(), inputs.end());
  return results;
}

/// Within `relative * |expected| + absolute`; infinities and NaN must be the same.
inline testing::AssertionResult agree(const Tensors& actual, const Tensors& expected, double relative,
                                      double absolute) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the numbers of results differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].dtype() != expected[i].dtype() || actual[i].sizes() != expected[i].sizes()) {
      return testing::AssertionFailure() << actual[i].meta().str() << " is not " << expected[i].meta().str();
    }
    const Values got = valuesOf(actual[i]);
    const Values wanted = valuesOf(expected[i]);
    for (size_t k = 0; k < got.size(); ++k) {
      const bool same = got[k] == wanted[k] || (std::isnan(got[k]) && std::isnan(wanted[k]));
      const bool near = std::isfinite(wanted[k]) &&
                        std::abs(got[k] - wanted[k]) <= relative * std::abs(wanted[k]) + absolute;
      if (!same && !near) {
        return testing::AssertionFailure()
               << fmt::format("element {} of result {}, {}, is {} but should be {}", k, i,
                              actual[i].meta().str(), got[k], wanted[k]);
      }
    }
  }
  return testing::AssertionSuccess();
}

/// Whole numbers in [-limit, limit], with which sums and products are exact in any order.
inline Tensor smallIntegers(const Shape& sizes, unsigned seed, int limit = 3, DType dtype = DType::F32) {
  Values values(product(sizes).value());
  uint64_t state = seed;
  for (double& value : values) {
    state = combineHash(state, 1);
    value = static_cast<double>(state % (2 * limit + 1)) - limit;
  }
  return tensorOf(sizes, values, dtype);
}

/// Checks `function` on every runnable processor.
inline void expectAgreement(const Tensors& inputs, const std::function<Args(const Tensors&)>& function,
                            double relative = 0, double absolute = 0) {
  std::vector<TensorMeta> metas;
  for (const Tensor& input : inputs) metas.push_back(input.meta());
  const Graph graph = traceOf(metas, [&](Tracer&, const Tensors& x) { return function(x); });
  const Tensors expected = interpreted(graph, inputs);
  for (const std::string& cpu : runnableCpus()) {
    EXPECT_TRUE(agree(Compiled(graph, cpu)(inputs), expected, relative, absolute)) << cpu;
  }
}

}  // namespace ingot::test
