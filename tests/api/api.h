// Running one function in each of the ways that the C++ API offers.
#pragma once

#include <ingot/ingot.h>

#include "ir/dispatch/subclass_handler.h"
#include "ir/reference/interpreter.h"
#include "passes/normalize/passes.h"
#include "tests/ir/tensors.h"

namespace ingot::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

inline std::vector<Input> named(const Tensors& examples) {
  std::vector<Input> inputs;
  for (const Tensor& example : examples) inputs.push_back({fmt::format("x{}", inputs.size()), example});
  return inputs;
}

inline Tensors plainTensors(const Tensors& tensors) {
  Tensors plain;
  forEachPlainTensor({tensors}, [&](const Tensor& tensor) { plain.push_back(tensor); });
  return plain;
}

/// The sizes and values of a call's results, and then of its inputs.
inline std::vector<std::pair<std::string, Values>> outcome(const Function& function, const Tensors& inputs) {
  std::vector<std::pair<std::string, Values>> all;
  for (const Tensors& tensors : {function(inputs), inputs}) {
    for (const Tensor& plain : plainTensors(tensors))
      all.emplace_back(toString(plain.sizes()), valuesOf(plain));
  }
  return all;
}

inline Function interpreted(Graph graph) {
  return [graph = std::make_shared<Graph>(std::move(graph))](const Tensors& inputs) {
    return interpret(*graph, plainTensors(inputs));
  };
}

/// Requires eager execution's results and final inputs from every other way, with storage identity checked.
inline void expectAllWaysAgree(const Function& function, const std::function<Tensors()>& makeInputs) {
  const StorageChecks checks;
  const auto expected = outcome(function, makeInputs());
  EXPECT_EQ(outcome(functionalize(function), makeInputs()), expected) << "functionalized";
  const TracedGraph graph = trace(function, named(makeInputs()));
  SCOPED_TRACE(graph.str());
  EXPECT_EQ(outcome(interpreted(graph.unwrapped().graph().clone()), makeInputs()), expected) << "traced";
  EXPECT_EQ(outcome(interpreted(functionalize(graph.unwrapped().graph())), makeInputs()), expected)
      << "unwrapped, then functionalized";
  const TracedGraph functional = trace(functionalize(function), named(makeInputs()));
  EXPECT_EQ(outcome(interpreted(functional.unwrapped().graph().clone()), makeInputs()), expected)
      << "functionalized, then unwrapped";
  EXPECT_EQ(outcome(graph.compile(), makeInputs()), expected) << "compiled";
}

}  // namespace ingot::test
