#include "passes/analysis/matcher.h"

#include "ir/formats/text/parser.h"
#include "ir/replay/replay.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

/// The statements as a graph of `x` and `y`, which returns `z`.
Graph graphOf(std::string_view statements) {
  return rewrite(
      parseText(
          fmt::format("def forward(self, x: \"f32[2, 3]\", y: \"f32[2, 3]\"):\n{}\n return z", statements))
          .graph,
      nullptr);
}

/// The name of the node that `a` stands for, if the result fits the pattern.
std::string find(std::string_view statements, std::string_view text) {
  const Graph graph = graphOf(statements);
  const Graph pattern = parsePattern(text);
  const auto match = Matcher(graph).match(pattern, graph.output().args.front());
  return match ? match->node("a").name : "no match";
}

TEST(Matcher, TriesTheOtherOrderWhenALaterPartFails) {
  const char* statements = " s = torch.ops.aten.mul.Tensor(x, y)\n z = torch.ops.aten.sub.Tensor(s, y)";
  EXPECT_EQ(find(statements, "a * b - a"), "y");
  EXPECT_EQ(find(statements, "a * a - b"), "no match");
  EXPECT_EQ(find(statements, "twice(p) = p * _\n twice(a) - a"), "y");
}

TEST(Matcher, AnOmittedArgumentMustHaveItsDefault) {
  const char* statements = " z = torch.ops.aten.add.Tensor(x, y, alpha = 2.0)";
  EXPECT_EQ(find(statements, "a + b"), "no match");
  EXPECT_EQ(find(statements, "aten.add.Tensor(a, b, alpha=2)"), "x");
}

TEST(Matcher, SoleNeedsOneUse) {
  const char* statements = " e = torch.ops.aten.exp.default(x)\n z = torch.ops.aten.mul.Tensor(e, e)";
  EXPECT_EQ(find(statements, "square(a & exp(_))"), "e");
  EXPECT_EQ(find(statements, "sole(exp(a)) * _"), "no match");
}

TEST(Matcher, ACallWhoseArgumentIsWrittenLaterDoesNotMatch) {
  EXPECT_EQ(find(" e = torch.ops.aten.exp.default(x)\n w = torch.ops.aten.relu_.default(x)\n"
                 " z = torch.ops.aten.mul.Tensor(e, y)",
                 "exp(a) * _"),
            "no match");
}

TEST(Arguments, AreFoundByPositionKeywordOrDefault) {
  Node call{.target = "aten.mean.dim", .args = {1}, .keywords = {{"dim", Dims{0}}}};
  EXPECT_EQ(argument(call, "self"), Arg(1));
  EXPECT_EQ(argument(call, "dim"), Arg(Dims{0}));
  EXPECT_EQ(argument(call, "keepdim"), Arg(false));
  EXPECT_EQ(findArgument(call, "weight"), nullptr);
  setArgument(call, "keepdim", true);
  EXPECT_EQ(call.keywords.back(), (Keyword{"keepdim", true}));
}

}  // namespace
}  // namespace ingot::test
