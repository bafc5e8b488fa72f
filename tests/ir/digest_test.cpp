#include "ir/formats/digest.h"

#include <set>

#include "ir/dispatch/subclass.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

TEST(Digest, IgnoresStridesAndAddresses) {
  const Tensor strided = transpose(narrow(counting({4, 300, 70}), 0, 1, 2), 0, 2);
  EXPECT_EQ(digest(strided), digest(contiguous(strided)));
  EXPECT_EQ(digest(expand(counting({1}, 7), {3})), digest(tensorOf({3}, {7, 7, 7})));
  const Tensor flags = tensorOf({2}, {0, 1}, DType::Bool);
  const std::string before = digest(flags);
  flags.bytes()[1] = std::byte{255};
  EXPECT_EQ(digest(flags), before);
}

TEST(Digest, CoversDTypeShapeAndValues) {
  const Tensors tensors = {tensorOf({2}, {0, 0}),    tensorOf({2}, {0, 0}, DType::I32),
                           tensorOf({1, 2}, {0, 0}), tensorOf({2}, {0, -0.0}),
                           tensorOf({0, 2}, {}),     tensorOf({2, 0}, {})};
  std::set<std::string> digests;
  for (const Tensor& tensor : tensors) digests.insert(digest(tensor));
  EXPECT_EQ(digests.size(), tensors.size());
  EXPECT_THAT(errorOf([] { digest(Tensor::withoutData(f32({2}))); }), testing::HasSubstr("has no data"));
}

TEST(Digest, CoversASubclassesNameInnerTensorsAndAttributes) {
  const Subclass scaled({.name = "Scaled", .innerNames = {"values"}});
  const Subclass other({.name = "Other", .innerNames = {"values"}});
  const Tensor x = counting({2, 2});
  const Tensors tensors = {x,
                           scaled.wrap({x}),
                           other.wrap({x}),
                           scaled.wrap({x + 1}),
                           scaled.wrap({other.wrap({x})}),
                           scaled.wrap({x}, {{"group", 32}}),
                           scaled.wrap({x}, {{"group", 64}})};
  std::set<std::string> digests;
  for (const Tensor& tensor : tensors) digests.insert(digest(tensor));
  EXPECT_EQ(digests.size(), tensors.size());
  EXPECT_EQ(digest(scaled.wrap({x}, {{"a", 1}, {"b", 2}})),
            digest(scaled.wrap({transpose(contiguous(transpose(x, 0, 1)), 0, 1)}, {{"b", 2}, {"a", 1}})));
}

// Users store digests, and tests/python/test_digest.py expects the same one.
TEST(Digest, OfATensorNeverChanges) {
  EXPECT_EQ(digest(counting({2, 3})), "4a3e5d9c1dbafc42d82a7cd0dc92435d");
}

Graph scaled(double weight = 1, double addend = 2, Range range = {1, 8}) {
  return traceOf({f32({Sym::symbol("n", range), 2})},
                 [&](Tracer&, const Tensors& x) { return Args{x[0] * counting({2}, weight) + addend}; });
}

TEST(Digest, OfAGraphCoversAllThatChangesItsArtifact) {
  EXPECT_EQ(digest(scaled()), digest(scaled()));
  const std::vector<std::function<void(Graph&)>> changes = {
      [](Graph&) {},
      [](Graph& graph) { graph = scaled(5); },
      [](Graph& graph) { graph = scaled(1, 2.0000000000000004); },
      [](Graph& graph) { graph = scaled(1, 2, {1, 9}); },
      [](Graph& graph) { graph.placeholders()[0]->target = "renamed"; },
      [](Graph& graph) { graph.outputs[0].name = "renamed"; },
      [](Graph& graph) { graph.output().args[0].toNode()->target = "aten.sub.Tensor"; },
      [](Graph& graph) { graph.output().args[0].toNode()->source.line = 12345; },
      [](Graph& graph) { graph.guards.push_back({isLess(2, Sym::symbol("n", {1, 8})), "n > 2"}); },
      [](Graph& graph) { graph.convention.outputTree = R"({"list": ["out.0"]})"; },
      [](Graph& graph) { graph.attributes.begin()->second.tensor = Tensor::withoutData(f32({2})); },
      [](Graph& graph) { graph.subgraphs["body"] = std::make_shared<Graph>(scaled(1)); },
      [](Graph& graph) { graph.subgraphs["body"] = std::make_shared<Graph>(scaled(2)); },
  };
  std::set<std::string> digests;
  for (const auto& change : changes) {
    Graph graph = scaled();
    change(graph);
    EXPECT_TRUE(digests.insert(digest(graph)).second) << "change " << &change - changes.data();
  }
}

}  // namespace
}  // namespace ingot::test
