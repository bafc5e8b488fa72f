#include "tests/api/api.h"

namespace ingot::test {
namespace {

std::string here(const std::source_location& where = std::source_location::current()) {
  return fmt::format("trace_test.cpp:{}", where.line());
}

Tensors mixed(const Tensor& x, const Tensor& y) {
  const Tensor out = zeros({0}, x.dtype(), x.device());
  add_(diagonal(x), y);
  mulOut(out, transpose(x, 0, 1), 2);
  addOut(slice(out, 0, 0, 3, 2), slice(x, 0, 0, 2), y);
  return {matmul(out, x), sum(x, {0})};
}

TEST(Trace, OneFunctionRunsInEveryWay) {
  expectAllWaysAgree(mixed, [] { return Tensors{counting({3, 3}), counting({3}, 5)}; });
  const Tensors meta = mixed(metaTensor(DType::F32, {3, 3}), metaTensor(DType::F32, {3}));
  EXPECT_EQ(meta[0].meta().str(), "f32[3, 3][3, 1]meta");
  EXPECT_FALSE(meta[0].hasData() || zeros({2}, DType::F32, {"meta"}).hasData());
}

TEST(Trace, RecordsOperatorsAsCalledAndLeavesTheExamplesAlone) {
  const Tensors examples = {counting({3, 3}), counting({3})};
  EXPECT_THAT(callsOf(trace(mixed, named(examples)).graph()),
              testing::IsSupersetOf({"aten.add_.Tensor", "aten.mul.out", "aten.diagonal.default"}));
  EXPECT_EQ(valuesOf(examples[0]), valuesOf(counting({3, 3})));
}

TEST(Trace, NodesHaveTheUsersLinesEvenWhenFunctionalized) {
  std::vector<std::string> lines(2);
  const auto function = [&](const Tensor& x) {
    const Tensor y = (lines[0] = here(), 2 * x);
    return lines[1] = here(), gelu(y);
  };
  for (const Function& each : {Function(function), functionalize(function)}) {
    const TracedGraph graph = trace(each, {{"x", zeros({2})}});
    ASSERT_EQ(graph.graph().nodes().size(), 4);
    EXPECT_THAT(graph.graph().nodes()[1]->source.str(), HasSubstr(lines[0]));
    EXPECT_THAT(graph.graph().nodes()[2]->source.str(), HasSubstr(lines[1]));
  }
}

TEST(Trace, BranchingOnATracedValueSaysWhere) {
  std::string line;
  const auto branch = [&](const Tensor& x) { return line = here(), gt(sum(x), 0).item<bool>() ? x : -x; };
  EXPECT_THAT(valuesOf(functionalize(branch)({counting({2}, -5)})[0]), ElementsAre(5, 4));
  for (const Function& each : {Function(branch), functionalize(branch)}) {
    EXPECT_THAT(errorOf([&] { trace(each, {{"x", zeros({2})}}); }),
                testing::AllOf(HasSubstr(line), HasSubstr("branch on the traced value b8[]")));
  }
  EXPECT_THAT(errorOf([&] { branch(metaTensor(DType::F32, {2})); }), HasSubstr("has no data"));
  EXPECT_THAT(errorOf([] { zeros({2}).item<float>(); }), HasSubstr("needs one element"));
}

TEST(Trace, BranchingOnADynamicSizeSaysWhere) {
  const std::vector<Input> inputs = {{"x", metaTensor(DType::F32, {Sym::symbol("n")})}};
  std::string line;
  const auto compares = [&](const Tensor& x) { line = here(), Tensor(isLess(x.size(0), 4)).item<bool>(); };
  const std::string first = errorOf([&] { trace(compares, inputs); });
  EXPECT_THAT(first, testing::AllOf(HasSubstr(line), HasSubstr("dynamic size")));
  const auto reads = [&](const Tensor& x) { line = here(), relu(x).size(0).value(); };
  const std::string second = errorOf([&] { trace(reads, inputs); });
  EXPECT_THAT(second, testing::AllOf(HasSubstr(line), HasSubstr("dynamic size")));
}

TEST(Trace, ComparingDynamicSizesGuardsTheCall) {
  const auto input = [](const char* name) {
    return Input{name, metaTensor(DType::F32, {Sym::symbol(name, {.min = 1})}, {"cpu"})};
  };
  const auto decomposition = [](const Args& args) {
    return args[0].toTensor() * (args[0].toTensor().size(0) == 1 ? 1 : 2);
  };
  const Operator op =
      defineOperator({.schema = "test::scale(Tensor x) -> Tensor", .decomposition = decomposition});
  for (const Function& function : std::vector<Function>{
           [](const Tensor& x, const Tensor&) { return x.size(0) == 1 ? x : x * 2; },
           [](const Tensor& x, const Tensor&) { return 1 != x.numel() ? x * 2 : x; },
           functionalize([](const Tensor& x, const Tensor& y) { return x.sizes() == y.sizes() ? x : x * 2; }),
           [&](const Tensor& x, const Tensor&) { return call(op, {x}).toTensor(); }}) {
    CompiledFunction compiled = trace(function, {input("x"), input("y")}).compile();
    EXPECT_THAT(valuesOf(compiled({counting({2}), zeros({1})})[0]), ElementsAre(0, 2));
    EXPECT_THAT(errorOf([&] { compiled({zeros({1}), zeros({1})}); }), HasSubstr("the case that they differ"));
  }
}

TEST(Trace, ArithmeticOnSizesAndProvenComparisonsGuardNothing) {
  const auto function = [](const Tensor& x) {
    const Sym n = x.size(0);
    EXPECT_TRUE(n + n == 2 * n && n + 1 != n && n != 0 && x.meta().isContiguous());
    return add_(zeros({floorDiv(n * n, n)}), x * metaTensor(DType::F32, {n}).numel());
  };
  const Tensor example = metaTensor(DType::F32, {Sym::symbol("n", {.min = 1})}, {"cpu"});
  for (const Function& each : {Function(function), functionalize(function)})
    EXPECT_THAT(trace(each, {{"x", example}}).graph().guards, testing::IsEmpty());
}

TEST(Trace, StridesThatDecidedAnAliasAreChecked) {
  CompiledFunction compiled =
      trace([](const Tensor& x) { add_(reshape(x, {4}), 1); }, {{"x", zeros({2, 2})}}).compile();
  const Tensor x = zeros({2, 2});
  compiled({x});
  EXPECT_THAT(valuesOf(x), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(errorOf([&] { compiled({transpose(x, 0, 1)}); }),
              HasSubstr("depends on where its elements lie"));
}

TEST(Trace, AnOperatorsErrorHasItsLineAndArguments) {
  std::string line;
  const std::string error = errorOf(
      [&] { trace([&](const Tensor& x) { return line = here(), matmul(x, x); }, {{"x", zeros({2, 3})}}); });
  EXPECT_THAT(error,
              testing::AllOf(HasSubstr(line), HasSubstr("aten.matmul"), HasSubstr("other  f32[2, 3]")));
}

TEST(Trace, OutputsAreNamedByWhatIsReturned) {
  const auto names = [](const Function& function) {
    std::string text;
    for (const TracedGraph graph = trace(function, {{"x", zeros({1})}});
         const OutputSpec& spec : graph.graph().outputs)
      text += spec.name + " ";
    return text;
  };
  EXPECT_EQ(names([](const Tensor& x) { return x; }), "out ");
  EXPECT_EQ(names(functionalize([](const Tensor& x) { return x; })), "out ");
  EXPECT_EQ(names([](const Tensors& x) { return x; }), "out.0 ");
  EXPECT_EQ(names([](const Tensor& x) { return Tensors{x, x}; }), "out.0 out.1 ");
  EXPECT_EQ(names([](const Tensor& x) { relu_(x); }), "");
}

TEST(Trace, OnlyParametersMayBeWrittenAndTracingDoesNotWriteThem) {
  Parameters parameters;
  parameters.set("step.count", zeros({1}));
  const Tensor count = parameters.at("step.count");
  const auto step = [&] { return add_(count, 1) * 10; };
  const TracedGraph graph = trace(step, {}, parameters);
  EXPECT_EQ(graph.graph().attributes.at("step.count").kind, Attribute::Kind::Buffer);
  CompiledFunction compiled = graph.compile();
  compiled({});
  EXPECT_THAT(valuesOf(compiled({})[0]), ElementsAre(20));
  EXPECT_THAT(errorOf([&] { trace(step, {}); }), HasSubstr("make it an input or a parameter"));
  EXPECT_THAT(errorOf([&] { trace([&] { count.item<int>(); }, {}, parameters); }), HasSubstr("traced value"));
  EXPECT_THAT(valuesOf(count), ElementsAre(0));
  EXPECT_THAT(errorOf([&] { parameters.at("step.cuont"); }), HasSubstr("a nearby name is 'step.count'"));
}

TEST(Trace, SavedGraphsCompileWithTheirWeights) {
  const Tensor weight = counting({2});
  const TracedGraph graph = trace([&](const Tensor& x) { return x * weight; }, {{"x", zeros({2})}});
  for (const std::string name : {"scale.fx", "scale.json"}) {
    const std::string path = testing::TempDir() + name;
    graph.save(path);
    EXPECT_EQ(TracedGraph::load(path).str(), graph.str());
    EXPECT_THAT(valuesOf(TracedGraph::load(path).compile()({counting({2}, 3)})[0]), ElementsAre(0, 4));
    EXPECT_THAT(valuesOf(Parameters::load(path + ".safetensors").at("constant")), ElementsAre(0, 1));
  }
}

TEST(Trace, RefusesWhatAGraphCannotHold) {
  const Function same = [](const Tensor& x) { return x; };
  const Tensor x = zeros({2, 3});
  EXPECT_THAT(errorOf([&] { trace(same, {}); }), HasSubstr("takes 1 tensors, but got 0"));
  EXPECT_THAT(errorOf([&] { trace(same, {{"a b", x}}); }), HasSubstr("not an identifier"));
  EXPECT_THAT(errorOf([&] { trace(same, {{"a", x}, {"a", x}}); }), HasSubstr("two inputs are named a"));
  EXPECT_THAT(errorOf([&] { trace(same, {{"a", 1}}); }), HasSubstr("None or a number"));
  EXPECT_THAT(errorOf([&] { trace([] { return Tensor(); }, {}); }), HasSubstr("the result out is None"));
  EXPECT_THAT(errorOf([&] { trace([](const Tensor& a) { resize_(a, {2}); }, {{"a", x}}); }),
              HasSubstr("changes the sizes, strides or storage of input 'a'"));

  CompiledFunction compiled = trace(same, {{"a", x}}).compile();
  EXPECT_THAT(errorOf([&] { compiled({}); }), HasSubstr("takes 1 tensors"));
  EXPECT_THAT(errorOf([&] { compiled({zeros({3, 3})}); }), HasSubstr("'a'"));
  EXPECT_THAT(errorOf([&] { compiled({metaTensor(DType::F32, {2, 3})}); }), HasSubstr("has no data"));
  EXPECT_THAT(valuesOf(compiled({counting({2, 3})})[0]), ElementsAre(0, 1, 2, 3, 4, 5));
}

}  // namespace
}  // namespace ingot::test
