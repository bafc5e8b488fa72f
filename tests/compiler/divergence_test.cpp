#include "compiler/debug/divergence.h"

#include <gtest/gtest.h>

#include "compiler/debug/comparison.h"
#include "ir/dispatch/functions.h"
#include "ir/formats/text/parser.h"
#include "ir/formats/text/printer.h"
#include "ir/loop/program.h"
#include "tests/compiler/compiled.h"

namespace ingot::test {
namespace {

/// Generates `wrong` wherever a kernel should compute `right`.
class FaultyRunner : public debug::Runner {
 public:
  FaultyRunner(ScalarOp right, ScalarOp wrong) {
    options.changeProgram = [=](loop::Program& program) {
      const auto change = [&](const loop::Expr& expr) {
        return expr->kind == loop::Expr::Kind::Apply && expr->op == right
                   ? loop::Expr::apply(wrong, expr->operands)
                   : expr;
      };
      for (loop::Kernel& kernel : program.kernels) {
        for (loop::Nest& nest : kernel.nests)
          nest.transform([&](const loop::Expr& root) { return loop::transform({&root, 1}, change).front(); });
      }
    };
  }

  bool agrees(const Graph& graph, const NamedTensors& inputs) const {
    return debug::allPass(debug::compare(compiled(graph, inputs), interpreted(graph, inputs)));
  }

  CompileOptions options;

 private:
  static Tensors unnamed(const NamedTensors& tensors) {
    Tensors values;
    for (const NamedTensor& tensor : tensors) values.push_back(tensor.tensor);
    return values;
  }
  static NamedTensors named(const Graph& graph, const Tensors& values) {
    NamedTensors results;
    for (const OutputSpec& output : graph.outputs) results.push_back({output.name, values[results.size()]});
    return results;
  }
  NamedTensors compileAndRun(const Graph& graph, const NamedTensors& inputs) const override {
    return named(graph, Compiled(graph, options)(unnamed(inputs)));
  }
  NamedTensors interpretInPlace(Graph graph, const NamedTensors& inputs,
                                const Observer& observer) const override {
    return named(graph, interpret(graph, unnamed(inputs), observer));
  }
};

/// 100 layers of 5 calls, each on its own line. Those in `odd` use a sine, and the others a tanh.
Graph deepGraph(const std::set<int>& odd) {
  return traceOf({TensorMeta::contiguous(DType::F32, {4, 16})}, [&](Tracer& tracer, const Tensors& inputs) {
    Tensor x = inputs[0];
    for (int layer = 0; layer < 100; ++layer) {
      tracer.setSource({.file = "model.py", .line = layer, .function = "forward"});
      const Tensor mixed = matmul(x, smallIntegers({16, 16}, layer)) * 0.05;
      x = x + (odd.contains(layer) ? sin(mixed) : tanh(mixed)) * 0.1;
    }
    return Args{x};
  });
}

TEST(Divergence, NamesTheFirstWrongKernelAndShrinksTheGraph) {
  const Graph graph = deepGraph({61, 87});
  ASSERT_EQ(std::ranges::count(graph.nodes(), Node::Kind::CallFunction,
                               [](const auto& node) { return node->kind; }),
            500);
  const NamedTensors inputs = {{graph.placeholders()[0]->target, smallIntegers({4, 16}, 7)}};
  const FaultyRunner runner(ScalarOp::Sin, ScalarOp::Cos);
  ASSERT_FALSE(runner.agrees(graph, inputs));

  const debug::Divergence found = debug::findDivergence(graph, inputs, runner, runner.options);
  EXPECT_EQ(found.pass, "");
  EXPECT_EQ(found.node.target, "aten.sin.default");
  EXPECT_EQ(found.node.source.line, 61);
  EXPECT_EQ(found.step, "matmul_61");
  EXPECT_EQ(std::ranges::count(compile(graph, runner.options).kernelNames, found.kernel), 1);
  EXPECT_EQ(found.calls, 1);

  const Graph reproducer = parseText(printText(found.reproducer)).graph;
  EXPECT_FALSE(runner.agrees(reproducer, found.inputs));
  EXPECT_TRUE(FaultyRunner(ScalarOp::Sin, ScalarOp::Sin).agrees(reproducer, found.inputs));
}

}  // namespace
}  // namespace ingot::test
