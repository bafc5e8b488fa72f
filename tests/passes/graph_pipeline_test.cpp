#include "passes/pipeline/graph_pipeline.h"

#include <limits>

#include "ir/reference/interpreter.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

using Function = std::function<Tensor(Tracer&, const Tensors&)>;

Tensor wave(const Shape& sizes, double phase = 0) {
  const HandlerScope scope(denseHandler());
  return sin(counting(sizes, phase));
}

/// Reduces the function's graph, and expects that to keep its result.
Graph reduced(const std::vector<Shape>& sizes, const Function& function) {
  std::vector<TensorMeta> metas;
  Tensors inputs;
  for (const Shape& size : sizes) {
    metas.push_back(f32(size));
    inputs.push_back(wave(size, static_cast<double>(inputs.size())));
  }
  const Graph graph =
      traceOf(metas, [&](Tracer& tracer, const Tensors& x) { return Args{function(tracer, x)}; });
  Graph result = reduceToPrimitives(graph);
  EXPECT_THAT(valuesOf(interpret(result, inputs)[0]),
              Pointwise(DoubleNear(1e-5), valuesOf(interpret(graph, inputs)[0])));
  return result;
}

const Node& resultOf(const Graph& graph) { return *graph.output().args[0].toNode(); }

Tensor convolve(const Tensor& x) {
  return call("aten.conv2d.default", {x, wave({4, 3, 2, 2}), wave({4})}).toTensor();
}

TEST(FoldConstants, AViewOfAWeightSharesItsStorage) {
  const Tensor weight = wave({4, 3});
  const Graph graph = reduced({{2, 3}}, [&](Tracer&, const Tensors& x) { return linear(x[0], weight); });
  EXPECT_THAT(callsOf(graph), ElementsAre("prim.matmul"));
  ASSERT_EQ(graph.attributes.size(), 1);
  EXPECT_EQ(graph.attributes.begin()->second.tensor.storage(), weight.storage());
}

TEST(FoldConstants, BroadcastsStayBroadcast) {
  const Graph graph = reduced({{1}}, [](Tracer& tracer, const Tensors& x) {
    return sum(x[0] + exp(expand(tracer.lift(wave({600})), {600, 600})), {0});
  });
  ASSERT_EQ(graph.attributes.size(), 1);
  EXPECT_EQ(graph.attributes.begin()->second.tensor.strides(), (Shape{0, 1}));
}

TEST(FoldConstants, AnOuterProductIsNotStored) {
  const Graph graph = reduced(
      {}, [](Tracer& tracer, const Tensors&) { return sum(tracer.lift(wave({600, 1})) * wave({600})); });
  EXPECT_THAT(callsOf(graph), Contains("prim.map"));
}

TEST(FoldConstants, StateIsNeverFolded) {
  const Tensor steps = counting({1});
  const Graph graph = reduceToPrimitives(traceOf({}, [&](Tracer& tracer, const Tensors&) {
    const Tensor state = tracer.attribute("steps", {.kind = Attribute::Kind::Buffer, .tensor = steps});
    const Tensor before = state * 2;
    call("aten.add_.Tensor", {state, 1});
    return Args{before};
  }));
  EXPECT_THAT(valuesOf(interpret(graph, {})[0]), ElementsAre(0));
  EXPECT_THAT(valuesOf(interpret(graph, {})[0]), ElementsAre(2));
}

TEST(FoldConstants, LeavesOneScaleAndOneShiftOfABatchNorm) {
  const Graph graph = reduced({{1, 3, 4, 4}}, [](Tracer&, const Tensors& x) {
    return call("aten.batch_norm.default", {convolve(x[0]), wave({4}, 1), wave({4}, 2), wave({4}, 3),
                                            counting({4}, 1), false, 0.1, 1e-5, false})
        .toTensor();
  });
  // The first adds the convolution's own bias.
  EXPECT_THAT(callsOf(graph), ElementsAre("prim.convolution", "prim.map", "prim.map", "prim.map"));
}

Graph attentionWith(const std::function<Tensor()>& mask) {
  return reduced({{1, 2, 3, 4}}, [&](Tracer&, const Tensors& x) {
    return scaledDotProductAttention(x[0], x[0], x[0], mask());
  });
}

TEST(SimplifyAttention, RecognizesOnlyTheCausalMask) {
  const auto isCausal = [](const Graph& graph) {
    return resultOf(graph).args[3].isNone() && resultOf(graph).args[5].toBool();
  };
  const auto visible = [](int64_t ahead) { return le(arange(3), unsqueeze(arange(3), 1) + ahead); };
  EXPECT_TRUE(isCausal(attentionWith([&] { return expand(visible(0), {1, 2, 3, 3}); })));
  EXPECT_TRUE(
      isCausal(attentionWith([&] { return where(visible(0), 0.0, std::numeric_limits<float>::lowest()); })));
  EXPECT_FALSE(isCausal(attentionWith([&] { return where(visible(0), 0.0, -100.0); })));
  EXPECT_FALSE(isCausal(attentionWith([&] { return visible(1); })));
  const Graph unmasked = attentionWith([&] { return visible(2); });
  EXPECT_TRUE(resultOf(unmasked).args[3].isNone());
  EXPECT_FALSE(isCausal(unmasked));
}

TEST(SimplifyAttention, RepeatedHeadsBecomeGroups) {
  const Graph graph = reduced({{1, 6, 1, 4}, {1, 2, 5, 4}, {5}}, [](Tracer&, const Tensors& x) {
    const Tensor repeated = reshape(expand(unsqueeze(x[1], 2), {1, 2, 3, 5, 4}), {1, 6, 5, 4});
    return scaledDotProductAttention(x[0], repeated, repeated, expand(x[2], {1, 6, 1, 5}));
  });
  EXPECT_EQ(resultOf(graph).args[1].toNode()->kind, Node::Kind::Placeholder);
  EXPECT_EQ(resultOf(graph).args[3].toNode()->meta().sizes, (Shape{1, 1, 1, 5}));
}

TEST(ReduceToPrimitives, NumbersBecomeTensorsAndNoneIsLeftOut) {
  const Sym n = Sym::symbol("n");
  const Graph graph =
      reduceToPrimitives(traceOf({f32({n})}, [&](Tracer&, const Tensors&) { return Args{Arg(), 2 * n}; }));
  EXPECT_THAT(graph.outputs, ElementsAre(OutputSpec{.name = "out.1"}));
  EXPECT_THAT(callsOf(graph), ElementsAre("prim.full"));
  EXPECT_THAT(valuesOf(interpret(graph, {counting({3})})[0]), ElementsAre(6));
}

TEST(ReduceToPrimitives, ListsEverythingUnsupportedAtOnce) {
  const Graph graph =
      traceOf({f32({2}), TensorMeta::contiguous(DType::C32, {2})}, [](Tracer& tracer, const Tensors& x) {
        tracer.setSource({.file = "model.py", .line = 7});
        const Tensor weight =
            tracer.attribute("w", {.tensor = Tensor::withoutData(f32({2})), .whyMissing = "it was lost"});
        const Arg first = tracer.record(
            {.target = "lib.first.default", .args = {x[0]}, .annotation = Annotation::of(f32({2}))});
        return Args{tracer.record({.target = "lib.second.default", .args = {first, weight}})};
      });
  EXPECT_THAT(
      errorOf([&] { reduceToPrimitives(graph); }),
      AllOf(HasSubstr("lib.first.default\n    node first, from model.py:7"), HasSubstr("lib.second.default"),
            HasSubstr("dtype complex32"), HasSubstr("it was lost\n    w")));
}

}  // namespace
}  // namespace ingot::test
