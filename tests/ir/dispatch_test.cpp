#include "ir/dispatch/functionalizer.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Schema, BindsDefaultsKeywordsAndRepeats) {
  const Schema schema =
      Schema::parse("aten::f(Tensor(a!)[] xs, int[2] size=1, str mode=\"a, b\", *, float? eps=1e-05) -> ()");
  EXPECT_EQ(schema.target, "aten.f.default");
  EXPECT_EQ(schema.parameters[0].type, "Tensor[]");
  EXPECT_TRUE(schema.parameters[0].written && schema.parameters[3].keywordOnly);
  EXPECT_TRUE(schema.bind({0}, {}) == (Args{0, Dims{1, 1}, "a, b", 1e-5}));
  EXPECT_TRUE(schema.bind({0, 3}, {{"eps", Arg()}}) == (Args{0, Dims{3, 3}, "a, b", Arg()}));
  EXPECT_THAT(errorOf([&] { schema.bind({}, {}); }), HasSubstr("missing its argument 'xs'"));
  EXPECT_THAT(errorOf([&] { schema.bind({0}, {{"xs", 0}}); }), HasSubstr("two values for 'xs'"));
  EXPECT_THAT(errorOf([&] { schema.bind({0}, {{"y", 0}}); }), HasSubstr("no parameter 'y'"));
  EXPECT_THAT(errorOf([&] { schema.bind(Args(5), {}); }), HasSubstr("at most 4"));
}

TEST(OperatorTable, DerivedFormsWriteIntoTheirArgument) {
  OperatorTable table;
  table.add("aten::half.x(Tensor self) -> Tensor", [](const Tensor& x) { return x / 2; }).inPlace().out();
  const Tensor x = counting({2}, 2);
  EXPECT_EQ(call(*table.find("aten.half_.x"), {x}).toTensor().impl(), x.impl());
  EXPECT_THAT(valuesOf(x), ElementsAre(1, 1.5));
  const Tensor wide = counting({2}, 0, DType::F64);
  call(*table.find("aten.half.out"), {x}, {{"out", wide}});
  EXPECT_THAT(valuesOf(wide), ElementsAre(0.5, 0.75));
  EXPECT_THAT(errorOf([&] { call(*table.find("aten.half_.x"), {counting({2}, 0, DType::I32)}); }),
              HasSubstr("cannot be stored in a tensor of int32"));
  EXPECT_THAT(errorOf([&] { call(*table.find("aten.half.out"), {x}, {{"out", counting({3})}}); }),
              HasSubstr("[3] and [2]"));
}

TEST(Dispatcher, FactoriesInABodyFollowItsArguments) {
  const Tensor huge = Tensor::withoutData(f32({1 << 20, 1 << 20}));
  EXPECT_EQ(call("aten.ones_like.default", {huge}).toTensor().keys().str(), "{Meta}");
  EXPECT_TRUE(prim::iota(2).hasData());
}

TEST(Dispatcher, AWrapperNeverReachesADenseKernel) {
  Functionalizer functionalizer(denseHandler());
  const Tensor wrapper = functionalizer.wrap(counting({2}));
  const Operator& copy = *OperatorTable::builtin().find("prim.copy");
  EXPECT_EQ(errorOf([&] { denseHandler().call(copy, {wrapper, Dims{1}}); }),
            "prim.copy reached a dense kernel with a tensor whose keys are {Functionalize}");
}

TEST(Dispatcher, RefusesATensorThatOutlivedItsTrace) {
  Tensor leaked;
  traceOf({f32({2})}, [&](Tracer&, const Tensors& x) { return Args{leaked = x[0]}; });
  EXPECT_THAT(errorOf([&] { relu(leaked); }),
              HasSubstr("aten.relu.default got a tensor with the keys {Trace}"));
}

TEST(Functionalizer, RunsOverDenseTensorsWithoutChangingThem) {
  Functionalizer functionalizer(denseHandler());
  const Tensor original = counting({2, 2});
  const Tensor wrapper = functionalizer.wrap(original);
  const Tensor column = select(wrapper, 1, 0);
  call("aten.add_.Tensor", {diagonal(wrapper), 10});
  EXPECT_THAT(valuesOf(functionalizer.unwrap(column)), ElementsAre(10, 2));
  EXPECT_THAT(valuesOf(original), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(errorOf([&] { prim::write(original, wrapper); }), HasSubstr("cannot functionalize a write"));
}

TEST(Tracer, RecordsCallsAsWrittenAndDenseTensorsAsConstants) {
  const Tensor weight = counting({2});
  const Graph graph =
      traceOf({f32({2})}, [&](Tracer&, const Tensors& x) { return Args{(x[0] + weight) * weight}; });
  EXPECT_THAT(callsOf(graph), ElementsAre("aten.add.Tensor", "aten.mul.Tensor"));
  ASSERT_EQ(graph.attributes.size(), 1);
  EXPECT_EQ(graph.attributes.begin()->second.tensor.storage(), weight.storage());
  EXPECT_TRUE(graph.nodes()[2]->keywords.empty());
}

TEST(Tracer, SizesAreSymsAndUnprovenOnesAreGuards) {
  const Sym n = Sym::symbol("n");
  const Sym m = Sym::symbol("m");
  const Graph graph = traceOf({f32({n}), f32({m})}, [&](Tracer&, const Tensors& x) {
    EXPECT_TRUE(call("aten.sym_size.int", {x[0], 0}) == Arg(n));
    return Args{x[0] + x[1], x[0] * x[1]};
  });
  EXPECT_THAT(callsOf(graph), ElementsAre("aten.add.Tensor", "aten.mul.Tensor"));
  ASSERT_EQ(graph.guards.size(), 1);
  EXPECT_EQ(graph.guards[0].condition, isEqual(n, m));
}

}  // namespace
}  // namespace ingot::test
