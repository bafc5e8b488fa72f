#include "ir/formats/text/dot.h"

#include <set>

#include "ir/formats/text/annotation_syntax.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

/// Graphviz gives meaning to backslashes and to HTML entities inside quotes.
std::string dotString(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    switch (c) {
      case '"': result += "\\\""; break;
      case '\\': result += "\\\\"; break;
      case '&': result += "&amp;"; break;
      case '\n': result += "\\n"; break;
      default: result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return result + '"';
}

std::string_view colorOf(Node::Kind kind) {
  if (kind == Node::Kind::CallFunction) return "white";
  return kind == Node::Kind::GetAttr ? "gray92" : "lightblue";
}

std::string labelOf(const Node& node) {
  std::string label = node.name;
  if (!node.target.empty() && node.target != node.name) label += "\n" + node.target;
  if (const std::string annotation = printAnnotation(node.annotation); !annotation.empty())
    label += "\n" + annotation;
  return label;
}

// Recursion is safe because readers bound the depth of subgraphs.
void appendGraph(std::string& text, const Graph& graph, const std::string& prefix,
                 const std::string& indent) {
  const auto id = [&](const Node* node) { return dotString(prefix + node->name); };
  for (const auto& node : graph.nodes()) {
    text += fmt::format("{}{} [label={}, fillcolor={}, tooltip={}];\n", indent, id(node.get()),
                        dotString(labelOf(*node)), colorOf(node->kind), dotString(node->source.str()));
    std::set<const Node*> drawn;
    for (size_t i = 0;
         node->kind == Node::Kind::Output && i < std::min(node->args.size(), graph.outputs.size()); ++i) {
      if (!node->args[i].is<Node*>()) continue;
      drawn.insert(node->args[i].toNode());
      text += fmt::format("{}{} -> {} [label={}];\n", indent, id(node->args[i].toNode()), id(node.get()),
                          dotString(graph.outputs[i].name));
    }
    node->forEachInput([&](const Node* input) {
      if (drawn.insert(input).second) text += fmt::format("{}{} -> {};\n", indent, id(input), id(node.get()));
    });
  }
  for (const auto& [name, subgraph] : graph.subgraphs) {
    text += fmt::format("{0}subgraph {1} {{\n{0}  label={2};\n", indent,
                        dotString(fmt::format("cluster_{}{}", prefix, name)), dotString(name));
    appendGraph(text, *subgraph, prefix + name + "/", indent + "  ");
    text += indent + "}\n";
  }
}

}  // namespace

std::string printDot(const Graph& graph) {
  std::string text = "digraph {\n  node [shape=box, style=\"rounded,filled\", fontname=monospace];\n";
  appendGraph(text, graph, {}, "  ");
  return text + "}\n";
}

}  // namespace ingot
