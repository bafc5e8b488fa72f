// The text and JSON forms of a graph.
#include "ir/formats/json/graph_json.h"
#include "ir/formats/text/dot.h"
#include "ir/formats/text/parser.h"
#include "ir/formats/text/printer.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Version 1 as Ingot prints it, with every feature. Later builds must go on reading it.
constexpr std::string_view kEverything = R"fx(class GraphModule(torch.nn.Module):
    def forward(self, x: "DTensor(f32[8, s0][s0, 1]cuda:0)", n: "Sym(s1)", loose: "bf16[2*s0 + 1]cpu", unknown):
        # ingot: version 1
        # ingot: weights "a b.safetensors"
        # ingot: size s0, min=1, max=512
        # ingot: size s1, min=0
        # ingot: size u0
        # ingot: guard (s0 - 2*(s0 // 2) == 0), "s0 is \"even\""
        # ingot: input x, name="x.y", offset=3
        # ingot: outputs "out.logits", input_write("x.y"), attribute_write("count")
        # ingot: input_tree {"args": ["x.y"], "kwargs": {"n": "n", "a#": {"constant": 1.5}}}
        # ingot: output_tree {"dict": {"logits": "out.logits"}, "type": "a.B"}
        # ingot: buffer "count"
        # ingot: parameter "tied", view("f32[2][4]cpu", offset=1), tied_to="layers.0.weight"
        weight: "f32[2, 4][4, 1]cpu" = getattr(self.layers, "0").weight
        count: "i64[][]cpu" = self.count

        # File: C:\models\é.py:12 in forward, code: return x + 2  # two
        # ingot: module "layers.0"
        split = torch.ops.aten.split.Tensor(weight, 1)  # ingot: yields ["f32[1, 4][4, 1]cpu", view("f32[1, 4][4, 1]cpu", offset=4), ["None", ""]]
        item: "f32[1, 4][4, 1]cpu" = split[1]  # ingot: offset 4

        # ingot: source "a\x0ab.py", 3, "f", "x\xc2\xa0y"
        odd = torch.ops.mine.odd.default(None, True, -9223372036854775808, 1.0, -0.0, 1e-05, 1e+100, -inf, nan, "a\\b", [[], [Sym(max(s0, 4))]], dtype = torch.bfloat16, device = device(type='cuda', index=1), layout = torch.sparse_coo, format = torch.channels_last)

        # No stacktrace found for following nodes
        length: "Sym(u0)" = torch.ops.aten.item.default(count)
        power: "Sym(float)" = (-2) ** length
        large: "Sym(u0 >= 3)" = length >= 3
        number: "Sym(int(u0 >= 3))" = torch.sym_max(large, 0)
        either: "Sym(bool(-(u0 == 3) + 1))" = length != 3
        negated: "Sym(-u0)" = -length
        check: "None" = torch.ops["not a name"](large)
        body = self.body
        call = torch.ops.higher_order.wrap_with_set_grad_enabled(False, body, item)
        return (item, x, count)

    class body(torch.nn.Module):
        def forward(self, x: "f32[1, 4][4, 1]cpu"):
            # ingot: outputs "out.0", "out.1"
            neg: "f32[1, 4][4, 1]cpu" = torch.ops.prim.map(x, "neg")
            return (neg, None)
)fx";

std::string reprint(const StoredGraph& stored) { return printText(stored.graph, stored.weightsFile); }

const Node& nodeNamed(const Graph& graph, std::string_view name) {
  for (const auto& node : graph.nodes()) {
    if (node->name == name) return *node;
  }
  throw std::out_of_range(std::string(name));
}

std::string function(std::string_view body) {
  return fmt::format("def forward(self, x: \"f32[4]\"):\n    {}\n", body);
}

std::string textError(std::string_view text) {
  return errorOf([&] { parseText(text, "g.fx"); });
}

std::string sizeOf(std::string_view spelling) {
  const Graph graph =
      parseText(fmt::format("def forward(self, x: \"f32[{}]\"):\n  return x", spelling)).graph;
  return graph.placeholders()[0]->meta().sizes[0].str();
}

TEST(GraphText, PrintsWhatItParsed) { EXPECT_EQ(reprint(parseText(kEverything)), kEverything); }

TEST(GraphText, KeepsWhatCommentsSay) {
  const Graph graph = parseText(kEverything).graph;
  const Node& x = nodeNamed(graph, "x");
  EXPECT_EQ(x.target, "x.y");
  EXPECT_EQ(x.meta().offset, 3);
  EXPECT_EQ(x.meta().subclass, "DTensor");
  EXPECT_EQ(bounds(x.meta().sizes[1]), (Range{1, 512}));
  EXPECT_FALSE(nodeNamed(graph, "loose").annotation.stridesKnown);
  EXPECT_EQ(nodeNamed(graph, "item").source.str(), "C:\\models\\é.py:12 in forward (layers.0)");
  EXPECT_EQ(nodeNamed(graph, "large").annotation.kind, Annotation::Kind::Bool);
  EXPECT_EQ(nodeNamed(graph, "number").annotation.kind, Annotation::Kind::Int);
  EXPECT_EQ(graph.attributes.at("count").kind, Attribute::Kind::Buffer);
  EXPECT_EQ(graph.attributes.at("tied").tensor.storage(),
            graph.attributes.at("layers.0.weight").tensor.storage());
  EXPECT_FALSE(graph.attributes.at("tied").tensor.hasData());
  EXPECT_EQ(graph.outputs[1].kind, OutputSpec::Kind::InputWrite);
}

TEST(GraphText, TakesWindowsLineEndsAndAByteOrderMark) {
  std::string windows = "\xef\xbb\xbf";
  for (const char c : kEverything) windows += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(reprint(parseText(windows)), kEverything);
}

TEST(GraphText, TakesColourCodesAndNoBreakSpaces) {
  std::string pasted;
  for (const char c : kEverything) pasted += c == ' ' ? "\x1b[2;31m\xc2\xa0\x1b[0m" : std::string(1, c);
  EXPECT_EQ(reprint(parseText(pasted)), kEverything);
}

TEST(GraphText, NamesOutputsByPosition) {
  const auto names = [](std::string_view statement) {
    std::vector<std::string> found;
    for (const OutputSpec& spec : parseText(function(statement)).graph.outputs) found.push_back(spec.name);
    return found;
  };
  EXPECT_THAT(names("return x"), ElementsAre("out"));
  EXPECT_THAT(names("return (x,)"), ElementsAre("out"));
  EXPECT_THAT(names("return [x, None, (x, x)]"), ElementsAre("out.0", "out.2.0", "out.2.1"));
  EXPECT_THAT(names("return ()"), ElementsAre());
}

TEST(GraphText, ReadsSizesAsSymPySpellsThem) {
  EXPECT_EQ(sizeOf("((s0//2)) + 1"), "(s0 // 2) + 1");
  EXPECT_EQ(sizeOf("s0**2"), sizeOf("s0*s0"));
  EXPECT_EQ(sizeOf("Max(1, s0 - 3)"), sizeOf("max(s0 - 3, 1)"));
  EXPECT_EQ(sizeOf("Mod(s0, 4)"), sizeOf("s0 % 4"));
  EXPECT_EQ(sizeOf("CeilToInt(IntTrueDiv(s0, 3))"), sizeOf("(s0 + 2)//3"));
  EXPECT_EQ(sizeOf("TruncToInt(2.0*ToFloat(s0))"), "2*s0");
  EXPECT_EQ(sizeOf("Add(Mul(Integer(-1), Symbol('s0', integer=True)), Integer(9))"), "-s0 + 9");
  // Rounding in floating point could give another size than exact arithmetic.
  const std::string tenth = sizeOf("TruncToInt(0.1*ToFloat(s0))");
  EXPECT_THAT(tenth, testing::StartsWith("scaled"));
  EXPECT_NE(tenth, sizeOf("TruncToInt(0.3*ToFloat(s0))"));
  EXPECT_EQ(sizeOf("TruncToInt(0.1*ToFloat(s0) + 0.3)"), "unknown0");
}

TEST(GraphText, ErrorsPointAtTheCause) {
  EXPECT_EQ(textError(function("y = torch.ops.aten.add.Tensor(x, z)")),
            "g.fx:2:38: 'z' is not defined\n"
            "      y = torch.ops.aten.add.Tensor(x, z)\n"
            "                                       ^");
  EXPECT_THAT(textError(function("y: \"f33[4]\" = -x")), HasSubstr("2:9: 'f33' is not a dtype"));
  EXPECT_THAT(textError(function("y: \"f32[4][1, 1]\" = -x")), HasSubstr("1 sizes but 2 strides"));
  EXPECT_THAT(textError(function("x = -x")), HasSubstr("2:5: 'x' is already defined"));
  EXPECT_THAT(textError(function("y = f(x")), HasSubstr("expected ')'"));
  EXPECT_THAT(textError(function("y = f(99999999999999999999)")), HasSubstr("does not fit in 64 bits"));
  EXPECT_THAT(textError(function("y = -x")), HasSubstr("without a return"));
  EXPECT_THAT(textError(function("# ingot: version 2")), HasSubstr("format version 2"));
  EXPECT_THAT(textError(function("# ingot: colour 2")), HasSubstr("`colour` is not one of Ingot's comments"));
  EXPECT_THAT(textError(function("# ingot: outputs \"a\", \"b\"\n    return x")), HasSubstr("names 2"));
  EXPECT_THAT(textError("import torch"), HasSubstr("1:1: expected graph text"));
}

TEST(GraphText, BoundsNesting) {
  EXPECT_THAT(textError(function("y = f(" + std::string(100'000, '['))), HasSubstr("nests deeper"));
  EXPECT_THAT(textError(function("y = " + std::string(100'000, '-') + "x")), HasSubstr("nests deeper"));
  std::string chain = "y = x";
  std::string classes;
  for (int i = 0; i < 1000; ++i) {
    chain += ".a";
    classes += std::string(i, ' ') + "class C:\n";
  }
  EXPECT_THAT(textError(function(chain)), HasSubstr("nests deeper"));
  EXPECT_THAT(textError(classes), HasSubstr("nest deeper"));
}

TEST(GraphText, EveryTruncationIsReadOrRefused) {
  size_t refused = 0;
  for (size_t size = 0; size < kEverything.size(); ++size) {
    refused += textError(kEverything.substr(0, size)).starts_with("g.fx:") ? 1 : 0;
  }
  EXPECT_GT(refused, kEverything.size() - 20);
}

TEST(GraphJson, RoundTripsExactly) {
  const StoredGraph original = parseText(kEverything);
  const std::string json = printJson(original.graph, original.weightsFile);
  const StoredGraph restored = parseJson(json);
  EXPECT_EQ(printJson(restored.graph, restored.weightsFile), json);
  EXPECT_EQ(reprint(restored), kEverything);
}

TEST(GraphJson, ReadsVersionOneAndSaysWhatIsWrong) {
  const std::string good =
      R"({"format": "ingot.graph", "version": 1, "sizes": [{"name": "n", "min": 2}], "nodes": [
    {"op": "placeholder", "name": "x", "target": "x", "yields": {"kind": "tensor", "dtype": "f32", "sizes": ["n"]}},
    {"op": "call_function", "name": "y", "target": "aten.add.Tensor", "args": [{"node": "x"}, 1], "kwargs": [["alpha", 2.0]]},
    {"op": "output", "name": "output", "args": [{"node": "y"}]}], "outputs": [{"kind": "result", "name": "out"}]})";
  EXPECT_THAT(reprint(parseJson(good)), HasSubstr("y = torch.ops.aten.add.Tensor(x, 1, alpha = 2.0)"));
  const auto errorWith = [&](std::string_view from, const std::string& to) {
    return errorOf([&] { parseJson(std::string(good).replace(good.find(from), from.size(), to)); });
  };
  EXPECT_THAT(errorWith("ingot.graph", "other"), HasSubstr("not an Ingot graph"));
  EXPECT_THAT(errorWith("\"version\": 1", "\"version\": 2"), HasSubstr("upgrade Ingot"));
  EXPECT_THAT(errorWith("f32", "f33"), HasSubstr("node x: \"f33\" is not a known \"dtype\""));
  EXPECT_THAT(errorWith("[\"n\"]", "[1.5]"), HasSubstr("expected an integer in \"sizes\""));
  EXPECT_THAT(errorWith("{\"node\": \"x\"}", "{\"node\": \"y\"}"),
              HasSubstr("y is used before it is defined"));
  EXPECT_THAT(errorWith("2.0", ""), HasSubstr("invalid JSON: parse error at line 3"));
  EXPECT_THAT(errorWith("2.0", std::string(100'000, '[')), HasSubstr("nests deeper"));
}

TEST(GraphDot, KeepsNamesAsText) {
  const std::string dot =
      printDot(parseText(function("y = torch.ops[\"a\\\"&lt;\\\\\"](x, x)\n    return y")).graph);
  EXPECT_THAT(dot, HasSubstr(R"("y" [label="y\na\"&amp;lt;\\")"));
  EXPECT_THAT(dot, HasSubstr("\"x\" -> \"y\";\n  \"output\""));
  EXPECT_THAT(dot, HasSubstr(R"("y" -> "output" [label="out"])"));
}

}  // namespace
}  // namespace ingot::test
