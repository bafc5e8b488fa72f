#include <algorithm>
#include <random>

#include "ir/primitives/shape_rules.h"
#include "ir/reference/interpreter.h"
#include "passes/analysis/effects.h"
#include "passes/normalize/passes.h"
#include "passes/pipeline/graph_pipeline.h"
#include "tests/ir/tensors.h"
#include "tests/seeds.h"

namespace ingot::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Random views, arithmetic and writes. A seed gives the same program under every dispatch key.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, Tensors inputs) : random_(seed), pool_(std::move(inputs)) {}

  Args run() {
    for (int step = 0; step < 16; ++step) {
      // Mostly the newest tensor, so that chains of views grow long.
      const Tensor x = below(2) == 0 ? pool_.back() : any();
      const int64_t kind = below(10);
      if (kind < 3) {
        write(x);
      } else {
        pool_.push_back(kind < 5 ? computed(x) : viewed(x));
      }
    }
    return {any(), any(), pool_.back()};
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Tensor any() { return pool_[below(std::ssize(pool_))]; }

  Tensor sameSized(const Tensor& x) {
    Tensors found;
    std::ranges::copy_if(pool_, std::back_inserter(found),
                         [&](const Tensor& y) { return y.numel() == x.numel(); });
    return reshape(found[below(std::ssize(found))], x.sizes());
  }

  Tensor viewed(const Tensor& x) {
    if (x.rank() == 0) return unsqueeze(x, 0);
    const int64_t dim = below(x.rank());
    const int64_t other = below(x.rank());
    const int64_t size = x.size(dim).value();
    const int64_t index = below(size);
    const bool small = x.rank() < 4 && x.numel().value() < 50;
    switch (below(10)) {
      case 0: return select(x, dim, index);
      case 1: return call("aten.slice.Tensor", {x, dim, index, size, 1 + below(2)}).toTensor();
      case 2: return transpose(x, dim, other);
      case 3: return dim == other ? contiguous(x) : diagonal(x, 0, dim, other);
      case 4: return flatten(x, std::min(dim, other), std::max(dim, other));
      case 5: return reshape(x, {x.numel().value() % 2 == 0 ? 2 : 1, -1});
      case 6: return chunk(x, 2, dim).back();
      case 7: return small ? call("aten.unfold.default", {x, dim, index + 1, 1}).toTensor() : x;
      case 8: return small ? broadcastTwice(x) : x;
      default:
        return isDense(x.meta()) ? call("aten.as_strided.default",
                                        {x, Dims{size - index}, Dims{1}, x.meta().offset + index})
                                       .toTensor()
                                 : x;
    }
  }

  static Tensor broadcastTwice(const Tensor& x) {
    Shape sizes = x.sizes();
    sizes.insert(sizes.begin(), 2);
    return expand(x, sizes);
  }

  Tensor computed(const Tensor& x) {
    switch (below(4)) {
      case 0: return clone(x);
      case 1: return x * 1;
      case 2: return x + 1;
      default: return x - sameSized(x);
    }
  }

  void write(const Tensor& x) {
    const Tensor source = sameSized(x);
    switch (below(4)) {
      case 0: call("aten.copy_.default", {x, source}); break;
      case 1: call("aten.fill_.Scalar", {x, below(100)}); break;
      case 2: call("aten.add_.Tensor", {x, source}); break;
      default: call("aten.add.out", {source, 3}, {{"out", x}});
    }
  }

  std::mt19937 random_;
  Tensors pool_;
};

/// Contiguous, transposed, and with an offset.
Tensors freshInputs() {
  return {counting({2, 3, 2}), transpose(counting({3, 4}, 20), 0, 1), narrow(counting({8}, 40), 0, 2, 6)};
}

std::vector<Values> outcome(const Tensors& results, const Tensors& inputs) {
  std::vector<Values> values;
  for (const Tensors* tensors : {&results, &inputs})
    std::ranges::transform(*tensors, std::back_inserter(values), valuesOf);
  return values;
}

std::vector<Values> outcomeOf(const Graph& graph) {
  const Tensors inputs = freshInputs();
  return outcome(interpret(graph, inputs), inputs);
}

bool hasEffects(const Graph& graph) {
  const Effects effects(graph);
  return std::ranges::any_of(graph.nodes(), [&](const auto& node) { return effects.hasEffect(*node); });
}

TEST(Functionalize, RandomProgramsMatchEagerExecutionUnderEveryPass) {
  const std::span<const GraphPass> passes = graphPasses();
  for (const unsigned seed : seeds(300)) {
    SCOPED_TRACE(seed);
    const Tensors inputs = freshInputs();
    const auto expected = outcome(Arg(RandomProgram(seed, inputs).run()).toTensors(), inputs);
    const Graph graph = traceOf({inputs[0].meta(), inputs[1].meta(), inputs[2].meta()},
                                [&](Tracer&, const Tensors& x) { return RandomProgram(seed, x).run(); });
    const Graph functional = functionalize(graph);
    ASSERT_FALSE(hasEffects(functional));
    ASSERT_EQ(outcomeOf(functional), expected);
    ASSERT_EQ(outcomeOf(reduceToPrimitives(graph)), expected);

    Graph shuffled = graph.clone();
    std::mt19937 random(seed);
    for (int step = 0; step < 5; ++step) {
      const GraphPass& pass = passes[random() % passes.size()];
      shuffled = pass.run(shuffled);
      ASSERT_EQ(outcomeOf(shuffled), expected) << pass.name;
    }
  }
}

TEST(Functionalize, AWholeWriteLeavesNoOverwrite) {
  const Graph graph = functionalize(traceOf({f32({2, 3})}, [](Tracer&, const Tensors& x) {
    call("aten.add_.Tensor", {unsqueeze(transpose(reshape(x[0], {3, 2}), 0, 1), 0), 1});
    return Args{};
  }));
  EXPECT_THAT(callsOf(graph), Contains("aten.add.Tensor"));
  EXPECT_THAT(callsOf(graph), Not(Contains("prim.overwrite")));
  EXPECT_THAT(graph.outputs, ElementsAre(OutputSpec{OutputSpec::Kind::InputWrite, "x0"}));
}

TEST(Functionalize, NestedSlicesNeedOneOverwrite) {
  const Graph graph =
      reduceToPrimitives(traceOf({f32({2, 8, 4}), f32({1, 4})}, [](Tracer&, const Tensors& x) {
        call("aten.copy_.default", {narrow(select(x[0], 0, 1), 0, 5, 1), x[1]});
        return Args{};
      }));
  EXPECT_THAT(callsOf(graph), ElementsAre("prim.overwrite"));
}

TEST(Functionalize, AttributesThatShareMemorySeeEachOthersWrites) {
  for (const int64_t start : {0, 1}) {
    const Tensor whole = counting({3});
    const Graph graph = reduceToPrimitives(traceOf({}, [&](Tracer& tracer, const Tensors&) {
      call("aten.add_.Tensor",
           {tracer.attribute("part", {.tensor = narrow(whole, 0, start, 3 - start)}), 10});
      return Args{sum(tracer.attribute("whole", {.tensor = whole}))};
    }));
    const double added = 10.0 * static_cast<double>(3 - start);
    EXPECT_THAT(valuesOf(interpret(graph, {})[0]), ElementsAre(3 + added));
    EXPECT_THAT(valuesOf(interpret(graph, {})[0]), ElementsAre(3 + 2 * added));
  }
}

TEST(Functionalize, RefusesAWriteToAnInputThatOverlapsItself) {
  const Graph graph = traceOf({{.sizes = {2, 2}, .strides = {0, 1}}}, [](Tracer&, const Tensors& x) {
    return Args{call("aten.zero_.default", {select(x[0], 0, 0)})};
  });
  EXPECT_THAT(errorOf([&] { functionalize(graph); }), HasSubstr("several elements may share one place"));
}

}  // namespace
}  // namespace ingot::test
