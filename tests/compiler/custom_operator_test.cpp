#include <cstdio>

#include "compiler/artifact/writer.h"
#include "compiler/custom/operators.h"
#include "compiler/driver/driver.h"
#include "ir/dispatch/functionalizer.h"
#include "ir/formats/text/parser.h"
#include "ir/formats/text/printer.h"
#include "ir/reference/interpreter.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor copyOf(const ingot_tensor& tensor) {
  if (tensor.data == nullptr && tensor.rank == 0) return {};
  Tensor copy =
      Tensor::allocate(artifact::fromRuntime(tensor.dtype), Shape(tensor.sizes, tensor.sizes + tensor.rank));
  std::copy_n(static_cast<const std::byte*>(tensor.data), copy.bytes().size(), copy.rawData());
  return copy;
}

/// Gives the first input's memory backwards, which shows any layout but row-major, and its element count.
/// Keeps each call's inputs.
int reverse(const ingot_kernel_call* call, void* calls) {
  Tensors& inputs = static_cast<std::vector<Tensors>*>(calls)->emplace_back();
  for (size_t i = 0; i < call->input_count; ++i) inputs.push_back(copyOf(call->inputs[i]));
  const auto* source = static_cast<const float*>(call->inputs[0].data);
  const int64_t count = inputs[0].numel().value();
  for (int64_t i = 0; i < count; ++i) static_cast<float*>(call->outputs[0].data)[i] = source[count - 1 - i];
  *static_cast<int64_t*>(call->outputs[1].data) = count;
  return 0;
}

std::vector<ResultType> reversedType(const Args& args) {
  return {{DType::F32, args[0].toTensor().sizes()}, {DType::I64, {}}};
}

Tensors run(runtime::Context& context, const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims sizes = Arg(inputs[i].sizes()).toDims();
    context.bindInput(i, {inputs[i].rawData(), INGOT_F32, sizes.size(), sizes.data()});
  }
  context.run();
  Tensors results;
  while (results.size() < context.program().entries()[0]->output_count)
    results.push_back(copyOf(context.output(results.size())));
  return results;
}

class CustomOperator : public testing::Test {
 protected:
  using Function = std::function<Args(const Tensors&)>;

  Tensors reversed(const Tensor& x, const Keywords& keywords = {}) const {
    return call(op, {x}, keywords).toTensors();
  }

  runtime::Context compiled(const std::vector<TensorMeta>& metas, const Function& function) {
    const Graph graph = traceOf(metas, [&](Tracer&, const Tensors& x) { return function(x); });
    runtime::Context context(artifact::load(compile(expandOperators(graph, {op}))));
    context.setKernel("test::reverse", reverse, &calls);
    return context;
  }

  /// Compares results and changed inputs, and leaves the compiled program's calls in `calls`.
  void expectAsEager(const Tensors& given, const Function& function) {
    std::vector<TensorMeta> metas;
    Tensors copies;
    for (const Tensor& input : given) {
      metas.push_back(input.meta());
      copies.push_back(clone(input));
    }
    const Args expected = function(copies);
    calls.clear();
    runtime::Context context = compiled(metas, function);
    const Tensors actual = run(context, given);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(valuesOf(actual[i]), valuesOf(expected[i].toTensor()));
    for (size_t i = 0; i < given.size(); ++i) EXPECT_EQ(valuesOf(given[i]), valuesOf(copies[i]));
  }

  std::vector<Tensors> calls;
  Operator op =
      defineOperator({.schema = "test::reverse(Tensor x, Tensor? other=None, *, float scale=1, "
                                "SymInt[] sizes=[], str mode='ab', bool flag=True) -> (Tensor, Tensor)",
                      .shape = reversedType,
                      .kernel = reverse,
                      .user = &calls});
};

TEST_F(CustomOperator, RunsEagerlyOnceOnRowMajorData) {
  const Tensors results = reversed(transpose(counting({2, 3}), 0, 1));
  EXPECT_THAT(valuesOf(results[0]), ElementsAre(5, 2, 4, 1, 3, 0));
  EXPECT_THAT(valuesOf(results[1]), ElementsAre(6));
  EXPECT_EQ(calls.size(), 1);
}

TEST_F(CustomOperator, RunsNoKernelOnMetaTensorsOrInATrace) {
  EXPECT_EQ(reversed(Tensor::withoutData(f32({2, 3})))[0].meta(), f32({2, 3}));
  const Graph graph = traceOf({f32({3})}, [&](Tracer&, const Tensors& x) { return Args{reversed(x[0])[0]}; });
  EXPECT_THAT(callsOf(graph), ElementsAre("test.reverse.default", "operator.getitem"));
  EXPECT_THAT(errorOf([&] { compile(graph); }), HasSubstr("unsupported operator test.reverse.default"));
  EXPECT_THAT(errorOf([&] { interpret(expandOperators(graph, {op}), {counting({3})}); }),
              HasSubstr("the interpreter cannot run it"));
  EXPECT_TRUE(calls.empty());
}

TEST_F(CustomOperator, SeesNoFunctionalWrapper) {
  Functionalizer functionalizer(denseHandler());
  const Tensor x = functionalizer.wrap(counting({2, 2}));
  call("aten.add_.Tensor", {select(x, 0, 0), 10});
  EXPECT_THAT(valuesOf(functionalizer.unwrap(reversed(transpose(x, 0, 1))[0])), ElementsAre(3, 11, 2, 10));
}

TEST_F(CustomOperator, GetsTheSameTypesEagerlyAndCompiled) {
  const auto function = [&](const Tensors& x) {
    return Args{reversed(x[0], {{"scale", 2}, {"sizes", Shape{x[0].size(0) + 1, 7}}})[0]};
  };
  function({counting({3})});
  runtime::Context context = compiled({f32({Sym::symbol("n")})}, function);
  EXPECT_THAT(valuesOf(run(context, {counting({3})})[0]), ElementsAre(2, 1, 0));
  ASSERT_EQ(calls.size(), 2);
  for (const Tensors& inputs : calls) {
    std::vector<std::string> seen;
    for (const Tensor& input : inputs) {
      seen.push_back(!input.defined() ? "None"
                                      : fmt::format("{}{} {}", shortName(input.dtype()),
                                                    toString(input.sizes()), valuesOf(input).back()));
    }
    EXPECT_THAT(seen, ElementsAre("f32[3] 2", "None", "f64[] 2", "i64[2] 7", "u8[2] 98", "b8[] 1"));
  }
  EXPECT_THAT(valuesOf(run(context, {counting({5})})[0]), ElementsAre(4, 3, 2, 1, 0));
  EXPECT_THAT(valuesOf(calls.back()[3]), ElementsAre(6, 7));
  EXPECT_TRUE(valuesOf(run(context, {counting({0})})[0]).empty());
}

TEST_F(CustomOperator, SeesNeitherChannelsLastNorPackedWeights) {
  const Tensor filter = counting({3, 2, 1, 1});
  const Tensor weight = counting({20, 4});
  expectAsEager({counting({1, 2, 3, 4})}, [&](const Tensors& x) {
    const Tensors both =
        reversed(relu(call("aten.conv2d.default", {x[0], filter}).toTensor()), {{"other", weight}});
    return Args{linear(both[0], weight) + both[1]};
  });
  ASSERT_EQ(calls.size(), 1);
  EXPECT_EQ(valuesOf(calls[0][1]), valuesOf(weight));
}

TEST_F(CustomOperator, IsNotFoldedOnConstantsAndNotRunIfUnused) {
  const Tensor weight = transpose(counting({2, 3}), 0, 1);
  const Graph graph = traceOf({f32({2})}, [&](Tracer& tracer, const Tensors& x) {
    reversed(x[0]);
    return Args{reversed(tracer.lift(weight))[0] + x[0]};
  });
  runtime::Context context(artifact::load(compile(expandOperators(graph, {op}))));
  context.setKernel("test::reverse", reverse, &calls);
  EXPECT_THAT(valuesOf(run(context, {counting({2})})[0]), ElementsAre(5, 3, 4, 2, 3, 1));
  EXPECT_EQ(calls.size(), 1);
}

TEST_F(CustomOperator, NeverWritesOverItsOwnInput) {
  expectAsEager({counting({6}), counting({6}, 10)}, [&](const Tensors& x) {
    call("aten.copy_.default", {x[0], reversed(x[0])[0]});
    const Tensor twice = reversed(reversed(x[1] * 2)[0])[0];
    call("aten.add_.Tensor", {narrow(twice, 0, 1, 2), 100});
    call("aten.copy_.default", {x[1], twice});
    return Args{reversed(x[1])[0], reversed(x[0])[1]};
  });
}

TEST_F(CustomOperator, SurvivesAsText) {
  const Graph graph = traceOf({f32({3})}, [&](Tracer&, const Tensors& x) { return Args{reversed(x[0])[0]}; });
  const Graph read = parseText(printText(callKernels(graph, {op.schema.text}))).graph;
  runtime::Context context(artifact::load(compile(read)));
  EXPECT_THAT(context.program().hostKernels(), ElementsAre(testing::StrEq("test::reverse")));
  context.setKernel("test::reverse", reverse, &calls);
  EXPECT_THAT(valuesOf(run(context, {counting({3})})[0]), ElementsAre(2, 1, 0));
}

TEST_F(CustomOperator, AMissingOrFailingKernelIsTheCallsError) {
  runtime::Context context = compiled({f32({2})}, [&](const Tensors& x) { return Args{reversed(x[0])[0]}; });
  const Tensors inputs = {counting({2})};
  run(context, inputs);
  const auto errorWith = [&](ingot_kernel kernel, ingot_status status) {
    context.setKernel("test::reverse", kernel);
    EXPECT_EQ(ingot_run(context.get()), status);
    return std::string(ingot_context_error(context.get()));
  };
  EXPECT_THAT(errorWith(nullptr, INGOT_ERROR_ARGUMENT),
              HasSubstr("kernel test::reverse, which is not registered"));
  const ingot_kernel explains = [](const ingot_kernel_call* call, void*) {
    return std::snprintf(call->message, call->message_capacity, "no luck");
  };
  EXPECT_THAT(errorWith(explains, INGOT_ERROR_KERNEL), HasSubstr("the kernel test::reverse failed: no luck"));
  EXPECT_THAT(errorWith([](const ingot_kernel_call*, void*) { return 3; }, INGOT_ERROR_KERNEL),
              HasSubstr("it returned 3"));
  EXPECT_THAT(errorWith([](const ingot_kernel_call*, void*) -> int { throw std::runtime_error("thrown"); },
                        INGOT_ERROR_KERNEL),
              HasSubstr("failed: thrown"));
  EXPECT_EQ(ingot_context_set_kernel(context.get(), nullptr, reverse, nullptr), INGOT_ERROR_ARGUMENT);
  context.setKernel("test::reverse", reverse, &calls);
  EXPECT_THAT(valuesOf(run(context, inputs)[0]), ElementsAre(1, 0));

  op = defineOperator({.schema = op.schema.text, .shape = reversedType, .kernel = explains});
  EXPECT_EQ(errorOf([&] { reversed(inputs[0]); }), "the kernel test::reverse failed: no luck");
}

TEST_F(CustomOperator, DecomposesIntoOtherOperators) {
  const Operator mirror = defineOperator({.schema = "test::mirror(Tensor x, float gain=2) -> Tensor",
                                          .decomposition = [&](const Args& args) -> Arg {
                                            return reversed(args[0].toTensor())[0] * args[1].toDouble();
                                          }});
  EXPECT_THAT(valuesOf(call(mirror, {counting({3})}).toTensor()), ElementsAre(4, 2, 0));
  const Graph graph =
      traceOf({f32({3})}, [&](Tracer&, const Tensors& x) { return Args{call(mirror, {x[0], 3.0})}; });
  EXPECT_THAT(callsOf(graph), ElementsAre("test.mirror.default"));
  runtime::Context context(artifact::load(compile(expandOperators(graph, {op, mirror}))));
  context.setKernel("test::reverse", reverse, &calls);
  EXPECT_THAT(valuesOf(run(context, {counting({3})})[0]), ElementsAre(6, 3, 0));
}

TEST_F(CustomOperator, RefusesFaultyDefinitionsAndArguments) {
  const auto refusal = [](const OperatorDefinition& definition) {
    return errorOf([&] { call(defineOperator(definition), {counting({2})}); });
  };
  EXPECT_THAT(refusal({.schema = "a::b(Tensor x) -> Tensor"}), HasSubstr("needs a shape function"));
  EXPECT_THAT(refusal({"aten::relu(Tensor x) -> Tensor", reversedType}), HasSubstr("is built in"));
  EXPECT_THAT(refusal({"a::b(Tensor(a!) x) -> Tensor", reversedType}),
              HasSubstr("cannot write its parameter 'x'"));
  EXPECT_THAT(refusal({"a::b(Tensor[] x) -> Tensor", reversedType}),
              HasSubstr("cannot take the Tensor[] 'x'"));
  EXPECT_THAT(refusal({"a::b(Tensor x) -> (Tensor, Tensor)", reversedType}), HasSubstr("without a kernel"));
  EXPECT_THAT(refusal({"a::b(Tensor x) -> Tensor", reversedType, nullptr, reverse, &calls}),
              HasSubstr("declares 1 results"));
  EXPECT_EQ(refusal({"a::b(Tensor x) -> Tensor", reversedType, [](const Args& args) { return args[0]; }}),
            "the decomposition of a.b.default gives f32[2], but its shape function gives f32[2], i64[]");
  EXPECT_EQ(errorOf([&] { reversed(counting({2}), {{"sizes", Args{1.5}}}); }),
            "argument 'sizes' of test::reverse: expected an integer, but got 1.5");
}

}  // namespace
}  // namespace ingot::test
