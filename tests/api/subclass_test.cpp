#include "examples/subclasses/int8_weight.h"
#include "ir/dispatch/functionalizer.h"
#include "ir/replay/verifier.h"
#include "passes/normalize/passes.h"
#include "tests/api/api.h"

namespace ingot::test {
namespace {

using int8_weight::kInt8Weight;
using int8_weight::quantize;

const Subclass kPair({.name = "Pair", .innerNames = {"a", "b"}, .otherwise = &SubclassCall::onEachInner});

/// Turns `add` into `add_`.
const Subclass kGreedy({.name = "Greedy",
                        .innerNames = {"value"},
                        .rules = {{"aten.add.Tensor",
                                   [](const SubclassCall& add) {
                                     return add.subclass().wrap(
                                         {add_(add.subclass().inner(add.tensor(0), "value"), add.tensor(1))});
                                   }}},
                        .otherwise = &SubclassCall::onEachInner});

Tensor pairOf(const Shape& sizes, double first = 0) {
  return kPair.wrap({counting(sizes, first), counting(sizes, first + 100)});
}

/// Each group's largest value is 127, so quantizing is exact.
Tensor exactWeight() { return tensorOf({2, 4}, {127, 5, -127, 9, 3, 127, 127, -60}); }

TEST(Subclass, ViewsWritesAndNestingAgreeInEveryWay) {
  const auto function = [](const Tensor& x, const Tensor& y) {
    EXPECT_EQ(add_(x, y).impl(), x.impl());
    mul_(select(x, 0, 1), 2);
    const Tensors halves = chunk(x, 2, 1);
    return Tensors{halves[0] - halves[1], sum(y)};
  };
  expectAllWaysAgree(function, [] { return Tensors{pairOf({2, 2}), counting({2})}; });
  const auto nested = [] { return Tensors{kPair.wrap({pairOf({2, 2}), pairOf({2, 2}, 7)}), counting({2})}; };
  expectAllWaysAgree(function, nested);

  const Tensor result = trace(function, named(nested())).compile()(nested())[0];
  EXPECT_EQ(result.meta().str(), "Pair(f32[2, 1][1, 1]cpu)");
  EXPECT_THAT(valuesOf(kPair.inner(kPair.inner(result, "b"), "a")), ElementsAre(-2, -4));
}

TEST(Subclass, FunctionalizationComposesInEitherOrder) {
  const auto hiddenWrite = [](const Tensor& x) {
    const Tensor row = select(x, 0, 0);
    mul_(x + 1, 2);
    return clone(row);
  };
  const auto outside = [] { return Tensors{kGreedy.wrap({counting({2, 2})})}; };
  EXPECT_THAT(outcome(hiddenWrite, outside()).back().second, ElementsAre(2, 4, 6, 8));
  expectAllWaysAgree(hiddenWrite, outside);
  const auto inside = [&](const Tensor& x) { return hiddenWrite(kGreedy.wrap({x})); };
  expectAllWaysAgree(inside, [] { return Tensors{counting({2, 2})}; });
  expectAllWaysAgree(functionalize(hiddenWrite), [] {
    return Tensors{kPair.wrap({kGreedy.wrap({counting({2, 2})}), counting({2, 2})})};
  });

  EXPECT_THAT(trace(hiddenWrite, named(outside())).unwrapped().str(), HasSubstr("aten.add_."));
  for (const TracedGraph& graph : {trace(functionalize(hiddenWrite), named(outside())),
                                   trace(functionalize(inside), named({zeros({2, 2})}))}) {
    const std::vector<std::string> calls = callsOf(graph.unwrapped().graph());
    EXPECT_THAT(calls, testing::Contains(HasSubstr("_.")).Times(1));
    EXPECT_EQ(calls.back(), "aten.copy_.default");
  }
}

TEST(Subclass, TheGraphPassRefusesAWriteWhoseAliasesOnlyTheRulesKnow) {
  const TracedGraph graph = trace([](const Tensor& x) { add_(select(x, 0, 0), 1); }, named({pairOf({2})}));
  EXPECT_THAT(errorOf([&] { functionalize(graph.graph()); }), HasSubstr("unwrap the subclasses first"));
}

TEST(Subclass, NamesAndDetailsSurviveSavingAndTheGraphCompiles) {
  Parameters parameters;
  parameters.set("w", quantize(exactWeight(), 2));
  const auto layer = [&](const Tensor& x, const Tensor& rows) {
    const Tensor chosen = indexSelect(parameters.at("w"), 0, rows);
    return Tensors{linear(x, chosen), chosen};
  };
  const Sym n = Sym::symbol("n", {.min = 1, .max = 8});
  const TracedGraph graph =
      trace(layer, {{"x", zeros({1, 4})}, {"rows", metaTensor(DType::I64, {n}, {"cpu"})}}, parameters);
  verifyStructure(graph.graph());
  EXPECT_THAT(graph.str(), HasSubstr(R"(x: "f32[1, 4][4, 1]cpu")"));
  EXPECT_THAT(graph.str(), HasSubstr(R"x(index_select: "Int8Weight(f32[n, 4][4, 1]cpu)")x"));
  EXPECT_THAT(graph.str(true),
              HasSubstr(R"x(w: "Int8Weight(f32[2, 4][4, 1]cpu, inner=i8, scale=f32[2, 2], group_size=2)")x"));
  EXPECT_THAT(errorOf([&] { checkSupported(graph.graph()); }), HasSubstr("save `unwrapped()`"));
  EXPECT_THAT(graph.unwrapped().str(), Not(HasSubstr("Int8Weight")));

  for (const std::string name : {"int8.fx", "int8.json"}) {
    const std::string path = testing::TempDir() + name;
    graph.save(path);
    const TracedGraph loaded = TracedGraph::load(path, {.subclasses = {kInt8Weight}});
    EXPECT_EQ(loaded.str(true), graph.str(true));
    const Tensors results = loaded.compile()({counting({1, 4}), tensorOf({3}, {1, 0, 1}, DType::I64)});
    EXPECT_THAT(valuesOf(results[0]), ElementsAre(201, -222, 201));
    EXPECT_EQ(results[1].meta().str(), "Int8Weight(f32[3, 4][4, 1]cpu)");
    EXPECT_THAT(valuesOf(narrow(results[1] * 1, 0, 1, 2)),
                testing::ElementsAreArray(valuesOf(exactWeight())));
    EXPECT_THAT(errorOf([&] { TracedGraph::load(path).compile(); }),
                HasSubstr("'Int8Weight', whose C++ definition was not given"));
  }
}

TEST(Subclass, ACompiledFunctionChecksWhatItWasSpecializedTo) {
  const Tensor weight = quantize(exactWeight(), 2);
  CompiledFunction compiled = trace([](const Tensor& w) { return sum(w); }, {{"w", weight}}).compile();
  EXPECT_THAT(valuesOf(compiled({weight})[0]), ElementsAre(211));
  EXPECT_THAT(errorOf([&] { compiled({exactWeight()}); }),
              HasSubstr("'w' is a plain tensor, but was traced as the subclass Int8Weight"));
  EXPECT_THAT(errorOf([&] { compiled({quantize(exactWeight(), 4)}); }), HasSubstr("other attributes"));
}

TEST(Subclass, MistakesAreNamed) {
  const Tensor x = zeros({2});
  const Tensor weight = quantize(exactWeight(), 2);
  EXPECT_THAT(errorOf([] { Subclass({.name = "a b", .innerNames = {"a"}}); }),
              HasSubstr("cannot be the name"));
  EXPECT_THAT(errorOf([] { Subclass({.name = "A", .innerNames = {"a", "a"}}); }), HasSubstr("distinct"));
  EXPECT_THAT(
      errorOf([] {
        Subclass({.name = "A", .innerNames = {"a"}, .rules = {{"aten.add", &SubclassCall::onEachInner}}});
      }),
      HasSubstr("not an operator"));
  EXPECT_THAT(errorOf([&] { kPair.wrap({x}); }), HasSubstr("holds 2 inner tensors, but got 1"));
  EXPECT_THAT(errorOf([&] { kPair.wrap({x, x}, {{"t", x}}); }), HasSubstr("make that an inner tensor"));
  EXPECT_THAT(errorOf([&] { kPair.inner(x, "a"); }), HasSubstr("expected an instance of Pair"));
  EXPECT_THAT(errorOf([&] { add_(x, pairOf({2})); }), HasSubstr("into the one tensor"));
  EXPECT_THAT(errorOf([&] { add_(weight, 1); }), HasSubstr("needs a rule for aten.add_.Tensor"));
  EXPECT_THAT(errorOf([&] { select(weight, 0, 0); }), HasSubstr("needs a rule for aten.select.int"));
  const Subclass twin(kPair.definition());
  EXPECT_THAT(errorOf([&] { trace([](const Tensors&) {}, named({pairOf({2}), twin.wrap({x, x})})); }),
              HasSubstr("two subclasses in one trace"));
}

TEST(Wrappers, HaveNoBackEndKeyAndAreRefusedByKernels) {
  Functionalizer functionalizer(denseHandler());
  const Operator& copy = *OperatorTable::builtin().find("prim.copy");
  for (const auto& [wrapper, keys] : {std::pair(pairOf({2}), "{Subclass}"),
                                      std::pair(functionalizer.wrap(zeros({2})), "{Functionalize}")}) {
    const Args args = {wrapper, Dims{1}};
    const Tensor tensor = wrapper;
    EXPECT_EQ(errorOf([&] { denseHandler().call(copy, args); }),
              fmt::format("prim.copy reached a dense kernel with a tensor whose keys are {}", keys));
    EXPECT_EQ(errorOf([&] { metaHandler().call(copy, args); }),
              fmt::format("prim.copy reached a meta kernel with a tensor whose keys are {}", keys));
    EXPECT_THAT(errorOf([&] { tensor.data<float>(); }), HasSubstr(keys));
  }
}

TEST(Wrappers, ReportTheDeviceOfWhatTheyWrap) {
  for (const std::string type : {"cpu", "cuda", "meta"}) {
    const Function check = [&](const Tensor& x) {
      for (const Tensor& y : {x, x + 1, kGreedy.wrap({x})}) {
        EXPECT_EQ(std::tuple(y.isCpu(), y.isCuda(), y.isMeta()),
                  std::tuple(type == "cpu", type == "cuda", type == "meta"));
      }
    };
    const Tensor plain = metaTensor(DType::F32, {2}, {type});
    for (const Tensor& x : {plain, kPair.wrap({plain, plain})}) {
      check({x});
      functionalize(check)({x});
      trace(check, {{"x", x}});
    }
  }
}

int runningSum(const ingot_kernel_call* call, void* /*user*/) {
  const auto* input = static_cast<const float*>(call->inputs[0].data);
  std::partial_sum(input, input + call->inputs[0].sizes[0], static_cast<float*>(call->outputs[0].data));
  return 0;
}

TEST(Wrappers, AreUnwrappedBeforeAUsersKernel) {
  const Operator op = defineOperator(
      {.schema = "test::running_sum(Tensor x) -> Tensor",
       .shape =
           [](const Args& args) { return std::vector<ResultType>{{DType::F32, args[0].toTensor().sizes()}}; },
       .kernel = runningSum});
  const auto function = [&](const Tensor& x) { return call(op, {select(add_(x, 1), 1, 0)}).toTensor(); };
  CompiledFunction compiled = trace(function, named({pairOf({2, 2})})).compile();
  compiled.context().setKernel("test::running_sum", runningSum);
  for (const Function& each : {Function(function), functionalize(function), Function(compiled)}) {
    const Tensor result = each({pairOf({2, 2})})[0];
    EXPECT_THAT(valuesOf(kPair.inner(result, "a")), ElementsAre(1, 4));
    EXPECT_THAT(valuesOf(kPair.inner(result, "b")), ElementsAre(101, 204));
  }
  const Subclass opaque({.name = "Opaque", .innerNames = {"value"}});
  EXPECT_EQ(errorOf([&] { call(op, {opaque.wrap({zeros({2})})}); }),
            "the subclass Opaque has no rule for test.running_sum.default");
}

}  // namespace
}  // namespace ingot::test
