#include "ir/replay/verifier.h"

#include "ir/formats/text/parser.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph graphOf(std::string_view body) {
  return parseText(fmt::format("def forward(self, x: \"f32[s0, 4][4, 1]cpu\"):\n{}\nreturn (y,)", body))
      .graph;
}

std::string structureError(std::string_view body) {
  return errorOf([&] { verifyStructure(graphOf(body)); });
}

std::string annotationError(std::string_view body) {
  return errorOf([&] { verifyAnnotations(graphOf(body)); });
}

TEST(Verifier, BindsKnownCallsToTheirSchemas) {
  EXPECT_THAT(structureError("y = torch.ops.aten.add.Tensor(x)"), HasSubstr("other"));
  EXPECT_THAT(structureError("y = torch.ops.aten.relu.default(x, slope = 1)"), HasSubstr("slope"));
  EXPECT_EQ(structureError("y = torch.ops.mine.relu.default(x, slope = 1)"), "(no error)");
}

TEST(Verifier, NeedsAttributesAndWrittenInputsToExist) {
  EXPECT_THAT(structureError("y = self.w"), HasSubstr("node y (w): there is no such subgraph"));
  EXPECT_THAT(structureError("# ingot: buffer \"w\", \"f32[2]\"\ny: \"f32[3]\" = self.w"),
              HasSubstr("but the attribute is f32[2]"));
  EXPECT_THAT(structureError("# ingot: outputs input_write(\"z\")\ny = -x"),
              HasSubstr("z, which is not an input"));
}

TEST(Verifier, NeedsDefinitionBeforeUse) {
  const Graph graph = graphOf("z = -x\ny = -z");
  graph.nodes()[1]->args[0] = graph.nodes()[2].get();
  EXPECT_THAT(errorOf([&] { verifyStructure(graph); }),
              HasSubstr("node z (operator.neg): it uses a value that is not defined"));
}

TEST(Verifier, ComparesAnnotationsWithInference) {
  EXPECT_THAT(annotationError("y: \"f32[s0, 5]\" = torch.ops.aten.relu.default(x)"),
              HasSubstr("the operator gives f32[s0, 4]"));
  EXPECT_THAT(annotationError("y: \"i64[s0, 4]\" = torch.ops.aten.relu.default(x)"),
              HasSubstr("recorded as i64"));
  EXPECT_THAT(annotationError("y = torch.ops.aten.permute.default(x, [0, 2])"),
              HasSubstr("node y (aten.permute)"));
}

TEST(Verifier, LooksPastUnknownCallsAndNotesStrides) {
  const AnnotationReport report =
      verifyAnnotations(graphOf("z: \"f32[2, 3][3, 1]cpu\" = torch.ops.mine.odd.default(x)\ny: \"f32[2, "
                                "3][1, 2]cpu\" = torch.ops.aten.relu.default(z)"));
  EXPECT_EQ(report.checkedCalls, 1);
  EXPECT_EQ(report.skippedCalls, 1);
  EXPECT_THAT(report.strideDifferences, ElementsAre(HasSubstr("inferred as f32[2, 3][3, 1]cpu")));
}

}  // namespace
}  // namespace ingot::test
