#include <algorithm>
#include <ranges>

#include "compiler/rules/user_rule.h"
#include "ir/formats/text/parser.h"
#include "ir/graph/symbols.h"
#include "ir/replay/replay.h"
#include "ir/replay/verifier.h"
#include "ir/support/error_context.h"
#include "passes/analysis/effects.h"
#include "passes/analysis/graph_copier.h"
#include "passes/optimize/passes.h"

namespace ingot {
namespace {

/// The search backtracks, and recurses for each argument.
constexpr size_t kMostNodes = 128;

struct Definition {
  size_t line = 0;
  /// With empty lines before it, so that errors give the file's own.
  std::string text;
};

std::vector<Definition> definitionsOf(std::string_view text) {
  constexpr size_t kMostBytes = 1 << 20;
  if (text.size() > kMostBytes) fail("the rules have {} bytes, but the limit is {}", text.size(), kMostBytes);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<Definition> found;
  size_t number = 0;
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line(part.begin(), part.end());
    if (++number; line.starts_with("def ") || line.starts_with("class "))
      found.push_back({number, std::string(number - 1, '\n')});
    if (!found.empty()) found.back().text.append(line.starts_with('#') ? "" : line) += '\n';
  }
  if (found.empty() || found.size() % 2 != 0)
    fail("expected functions in pairs of a pattern and its replacement, but found {}", found.size());
  return found;
}

bool isAnnotated(const Graph& graph) {
  return std::ranges::all_of(graph.placeholders(), [](const Node* input) {
    return input->annotation.kind == Annotation::Kind::Tensor;
  });
}

void checkSide(const Graph& graph, std::string_view role) {
  verifyStructure(graph);
  if (graph.outputs.size() != 1 || !graph.output().args.front().is<Node*>())
    fail("the {} must return one tensor", role);
  if (graph.nodes().size() > kMostNodes)
    fail("the {} has {} nodes, but the limit is {}", role, graph.nodes().size(), kMostNodes);
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::GetAttr) fail("the {} reads {}; make that an input", role, node->target);
    if (node->kind != Node::Kind::CallFunction) continue;
    if (!isKnownCall(*node))
      fail("the {} calls {}, which Ingot cannot run, so the rule cannot be checked", role, node->target);
    if (isWriting(*node))
      fail("the {} writes with {}; use the form without the underscore", role, node->target);
  }
}

UserRule ruleOf(Graph pattern, Graph replacement) {
  checkSide(pattern, "pattern");
  checkSide(replacement, "replacement");
  // Tracing turns calls on sizes into the formulas that a model's graph has.
  UserRule rule{
      .pattern = isAnnotated(pattern) ? removeDeadCode(rewrite(pattern, nullptr)) : std::move(pattern),
      .replacement = std::move(replacement)};
  if (rule.pattern.output().args.front().toNode()->kind != Node::Kind::CallFunction)
    fail("the pattern has no call");
  NodeSet used = {&rule.pattern.output()};
  for (const auto& node : rule.pattern.nodes() | std::views::reverse) {
    if (used.contains(node.get())) node->forEachInput([&](const Node* input) { used.insert(input); });
    if (!used.contains(node.get())) fail("the pattern's result does not depend on {}", node->name);
  }
  // The strides are those of whatever the replacement is applied to.
  for (const auto& node : rule.replacement.nodes()) node->annotation.stridesKnown = false;
  const std::vector<Node*> given = rule.pattern.placeholders();
  for (const Node* input : rule.replacement.placeholders()) {
    if (std::ranges::count(given, input->target, &Node::target) == 0)
      fail("the replacement takes {}, which the pattern does not", input->target);
  }
  return rule;
}

}  // namespace

std::vector<UserRule> readRules(const InputFile& file) {
  const std::vector<Definition> definitions =
      withContext(file.name(), [&] { return definitionsOf(file.text()); });
  std::vector<UserRule> rules;
  for (size_t i = 0; i < definitions.size(); i += 2) {
    const std::string& head = definitions[i].text;
    const size_t start = head.find(' ') + 1;
    const std::string name = fmt::format("{}: rule {}", file.name(),
                                         head.substr(start, head.find_first_of("(:\n", start) - start));
    Graph pattern = parseText(head, file.name()).graph;
    Graph replacement = parseText(definitions[i + 1].text, file.name()).graph;
    UserRule& rule = rules.emplace_back(
        withContext(name, [&] { return ruleOf(std::move(pattern), std::move(replacement)); }));
    rule.name = name;
    if (!isAnnotated(rule.pattern)) continue;
    Args types;
    for (const Node* input : rule.pattern.placeholders())
      types.emplace_back(Tensor::withoutData(input->meta()));
    checkRule(rule, types);
  }
  return rules;
}

}  // namespace ingot
