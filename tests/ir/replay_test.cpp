#include "ir/replay/replay.h"

#include "ir/reference/interpreter.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph doubling(const TensorMeta& input) {
  return traceOf({input}, [](Tracer&, const Tensors& x) { return Args{x[0] * 2}; });
}

Graph wrapped(const std::string& target, Args settings) {
  return traceOf({f32({2})}, [&](Tracer& tracer, const Tensors& x) {
    settings.emplace_back(tracer.subgraph("submod", std::make_shared<Graph>(doubling(f32({2})))));
    settings.emplace_back(x[0]);
    return tracer.record({.target = target, .args = settings, .annotation = Annotation::of(Arg(x))}).toList();
  });
}

TEST(Interpreter, BindsSizesAndChecksThem) {
  const Sym n = Sym::symbol("n", {.min = 1, .max = 3});
  Graph graph = traceOf({f32({2 * n}), f32({n})},
                        [&](Tracer&, const Tensors& x) { return Args{reshape(x[0], {2, n}) + x[1], n + 1}; });
  const Tensors results = interpret(graph, {counting({4}), counting({2})});
  EXPECT_THAT(valuesOf(results[0]), ElementsAre(0, 2, 2, 4));
  EXPECT_THAT(valuesOf(results[1]), ElementsAre(3));
  EXPECT_EQ(errorOf([&] { interpret(graph, {counting({4}), counting({3})}); }),
            "input x1 must be f32[n], but is f32[3], and n is 2");
  EXPECT_THAT(errorOf([&] { interpret(graph, {counting({8}), counting({4})}); }),
              HasSubstr("n must be at most 3"));
  EXPECT_THAT(errorOf([&] { interpret(graph, {counting({2}, 0, DType::I64), counting({1})}); }),
              HasSubstr("but is i64[2]"));
  EXPECT_EQ(errorOf([&] { interpret(graph, {}); }), "the graph takes 2 inputs, but got 0");
  graph.guards.push_back({.condition = isLess(1, n), .message = "n must exceed 1"});
  EXPECT_EQ(errorOf([&] { interpret(graph, {counting({2}), counting({1})}); }), "n must exceed 1");
}

TEST(Interpreter, ChangesAnInputThatHasOtherStridesThanRecorded) {
  const Graph graph = traceOf({f32({2, 2})}, [](Tracer&, const Tensors& x) {
    call("aten.add_.Tensor", {call("aten.view.default", {x[0], Dims{4}}), counting({4})});
    return Args{};
  });
  const Tensor input = counting({2, 2});
  interpret(graph, {transpose(input, 0, 1)});
  EXPECT_THAT(valuesOf(input), ElementsAre(0, 3, 3, 6));
}

TEST(Interpreter, ReadsAllOutputsBeforeStoringWriteBacks) {
  Graph graph =
      traceOf({f32({1}), f32({1})}, [](Tracer&, const Tensors& x) { return Args{x[1], x[0], x[0]}; });
  graph.outputs = {
      {OutputSpec::Kind::InputWrite, "x0"}, {OutputSpec::Kind::InputWrite, "x1"}, {.name = "out"}};
  const Tensors inputs = {counting({1}, 1), counting({1}, 2)};
  EXPECT_THAT(valuesOf(interpret(graph, inputs).at(0)), ElementsAre(1));
  EXPECT_THAT(valuesOf(cat(inputs)), ElementsAre(2, 1));
}

TEST(Replay, RecordedStridesWin) {
  const Graph graph = doubling(f32({2, 3}));
  graph.nodes()[1]->annotation.tensor.strides = {1, 2};
  EXPECT_EQ(interpret(graph, {counting({2, 3})})[0].strides(), (Shape{1, 2}));
  const Graph again = rewrite(graph, nullptr);
  EXPECT_THAT(callsOf(again), ElementsAre("aten.mul.Tensor"));
  EXPECT_EQ(again.nodes()[1]->meta().strides, (Shape{1, 2}));
}

TEST(Replay, AnErrorNamesTheNodeItsArgumentsAndItsSource) {
  const Graph graph = doubling(f32({2}));
  graph.nodes()[1]->annotation = Annotation::of(f32({3}));
  graph.nodes()[1]->source = {.file = "model.py", .line = 41, .function = "forward"};
  EXPECT_EQ(errorOf([&] { rewrite(graph, nullptr); }),
            "node mul (aten.mul.Tensor): the result is recorded as f32[3][1]cpu, but the operator gives "
            "f32[2][1]cpu\n"
            "  self  f32[2][1]cpu\n"
            "  from  model.py:41 in forward");
}

TEST(Replay, InlinesWrappersThatChangeNothing) {
  for (const Graph& graph :
       {wrapped("higher_order.wrap_with_set_grad_enabled", {false}),
        wrapped("higher_order.wrap_with_autocast", {"cpu", DType::BF16, false, false})}) {
    EXPECT_THAT(callsOf(rewrite(graph, nullptr)), ElementsAre("aten.mul.Tensor"));
    EXPECT_THAT(valuesOf(interpret(graph, {counting({2})})[0]), ElementsAre(0, 2));
  }
}

}  // namespace
}  // namespace ingot::test
