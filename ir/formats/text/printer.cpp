#include "ir/formats/text/printer.h"

#include <algorithm>

#include "ir/formats/spelling.h"
#include "ir/formats/text/annotation_syntax.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/formats/text/print_options.h"
#include "ir/formats/text/source_comment.h"
#include "ir/graph/stored_graph.h"

// Recursion is safe because readers bound the depth of annotations and subgraphs.
namespace ingot {
namespace {

using python::quote;

void appendItem(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

std::string offsetOption(const TensorMeta& meta) {
  return meta.offset == 0 ? "" : ", offset=" + meta.offset.str();
}

std::string spell(Annotation annotation, const PrintOptions& options) {
  annotation.stridesKnown = annotation.stridesKnown && options.strides;
  if (!options.devices) annotation.tensor.device = {.type = ""};
  return printAnnotation(annotation, options.verbose);
}

std::string annotatedName(const Node& node, const PrintOptions& options) {
  const std::string annotation = spell(node.annotation, options);
  return annotation.empty() ? node.name : fmt::format("{}: {}", node.name, quote(annotation));
}

/// An annotation with all that its quoted form leaves out.
std::string printYield(const Annotation& annotation, const PrintOptions& options) {
  if (annotation.kind == Annotation::Kind::List) {
    std::string items;
    for (const Annotation& item : annotation.items) appendItem(items, printYield(item, options));
    return "[" + items + "]";
  }
  const std::string quoted = quote(spell(annotation, options));
  return annotation.tensor.offset == 0 || !options.strides
             ? quoted
             : fmt::format("view({}{})", quoted, offsetOption(annotation.tensor));
}

std::string trailingComment(const Annotation& annotation, const PrintOptions& options) {
  if (annotation.kind == Annotation::Kind::List)
    return "  # ingot: yields " + printYield(annotation, options);
  return annotation.tensor.offset == 0 || !options.strides
             ? ""
             : "  # ingot: offset " + annotation.tensor.offset.str();
}

bool hasDefaultOutputs(const Graph& graph) {
  const Args& values = graph.output().args;
  const auto keepsItsPlace = [](const Arg& value) { return !value.isNone() && !value.is<Arg::List>(); };
  return graph.outputs == positionalOutputs(values.size()) && std::ranges::all_of(values, keepsItsPlace);
}

bool survivesAsComment(const std::string& comment, SourceInfo source) {
  source.module.clear();
  const bool isPlain = std::ranges::none_of(comment, [](unsigned char c) { return c < ' '; }) &&
                       comment.find(python::kNoBreakSpace) == std::string::npos;
  return isPlain && !comment.ends_with(' ') && parseSourceComment(comment) == source;
}

class ClassPrinter {
 public:
  ClassPrinter(const Graph& graph, std::string& text, size_t depth, const PrintOptions& options)
      : graph_(graph), text_(text), depth_(depth), options_(options) {}

  void printHeader(const std::string& name) {
    line(0, fmt::format("class {}(torch.nn.Module):", python::isIdentifier(name) ? name : quote(name)));
    std::string parameters = "self";
    for (const Node* input : graph_.placeholders()) appendItem(parameters, annotatedName(*input, options_));
    line(1, fmt::format("def forward({}):", parameters));
  }

  void printFileDirectives(std::string_view weightsFile) {
    directive(fmt::format("version {}", kGraphFormatVersion));
    if (!weightsFile.empty()) directive("weights " + quote(weightsFile));
    for (const auto& [name, range] : sizeSymbols(graph_)) {
      directive(fmt::format("size {}{}{}", name,
                            range.min == -kUnbounded ? "" : fmt::format(", min={}", range.min),
                            range.max == kUnbounded ? "" : fmt::format(", max={}", range.max)));
    }
  }

  void printBody() {
    for (const Guard& guard : graph_.guards)
      directive(fmt::format("guard {}, {}", guard.condition.str(), quote(guard.message)));
    printInputs();
    printOutputs();
    printTree("input_tree", graph_.convention.inputTree);
    printTree("output_tree", graph_.convention.outputTree);
    printAttributes();
    for (const auto& node : graph_.nodes()) printNode(*node);
    for (const auto& [name, subgraph] : graph_.subgraphs) {
      text_ += '\n';
      ClassPrinter nested(*subgraph, text_, depth_ + 1, options_);
      nested.printHeader(name);
      nested.printBody();
    }
  }

 private:
  void line(size_t depth, std::string_view content) {
    text_.append(4 * (depth_ + depth), ' ').append(content) += '\n';
  }
  void directive(const std::string& content) { line(2, "# ingot: " + content); }

  void printInputs() {
    for (const Node* input : graph_.placeholders()) {
      std::string rest = input->target == input->name ? "" : ", name=" + quote(input->target);
      rest += offsetOption(input->annotation.tensor);
      if (!rest.empty()) directive("input " + input->name + rest);
    }
  }

  void printOutputs() {
    if (hasDefaultOutputs(graph_)) return;
    std::string names;
    for (const OutputSpec& spec : graph_.outputs) {
      const bool isResult = spec.kind == OutputSpec::Kind::Result;
      appendItem(names, isResult ? quote(spec.name)
                                 : fmt::format("{}({})", kOutputKindNames[spec.kind], quote(spec.name)));
    }
    directive("outputs " + names);
  }

  void printTree(std::string_view keyword, std::string tree) {
    std::ranges::replace_if(tree, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    for (size_t at = 0; (at = tree.find(python::kNoBreakSpace, at)) != std::string::npos;) {
      tree.replace(at, python::kNoBreakSpace.size(), "\\u00a0");
    }
    tree.erase(tree.find_last_not_of(" \t") + 1);
    tree.erase(0, tree.find_first_not_of(" \t"));
    if (!tree.empty()) directive(fmt::format("{} {}", keyword, tree));
  }

  // An attribute that is not declared is a parameter, as its first get_attr describes it.
  void printAttributes() {
    std::map<std::string_view, const Annotation*> firstUses;
    for (const auto& node : graph_.nodes()) {
      if (node->kind == Node::Kind::GetAttr) firstUses.try_emplace(node->target, &node->annotation);
    }
    const std::map<std::string, std::string> tied = tiedAttributes(graph_);
    for (const auto& [name, attribute] : graph_.attributes) {
      const TensorMeta& meta = attribute.tensor.meta();
      const auto use = firstUses.find(name);
      const bool isDescribed = use != firstUses.end() && use->second->kind == Annotation::Kind::Tensor &&
                               use->second->tensor == meta;
      std::string rest = isDescribed ? "" : ", " + printYield(Annotation::of(meta), options_);
      if (const auto partner = tied.find(name); partner != tied.end())
        rest += ", tied_to=" + quote(partner->second);
      if (attribute.kind == Attribute::Kind::Parameter && rest.empty()) continue;
      directive(fmt::format("{} {}{}", kAttributeKindNames[attribute.kind], quote(name), rest));
    }
  }

  void printSource(SourceInfo source) {
    source.origin.clear();
    if (source == source_) return;
    source_ = source;
    if (!text_.ends_with("):\n")) text_ += '\n';
    if (const std::string comment = printSourceComment(source); survivesAsComment(comment, source)) {
      line(2, comment);
    } else {
      directive(fmt::format("source {}, {}, {}, {}", quote(source.file), source.line, quote(source.function),
                            quote(source.code)));
    }
    if (!source.module.empty()) directive("module " + quote(source.module));
  }

  void printNode(const Node& node) {
    if (node.kind == Node::Kind::Placeholder) return;
    if (node.kind == Node::Kind::Output) {
      std::string values;
      for (const Arg& value : node.args) appendItem(values, printArg(value));
      line(2, fmt::format("return ({}{})", values, node.args.size() == 1 ? "," : ""));
      return;
    }
    if (options_.sources) printSource(node.source);
    const std::string note = options_.note ? options_.note(node) : "";
    line(2, fmt::format("{} = {}{}{}", annotatedName(node, options_), printValue(node),
                        trailingComment(node.annotation, options_), note.empty() ? "" : "  # " + note));
  }

  const Graph& graph_;
  std::string& text_;
  size_t depth_;
  const PrintOptions& options_;
  SourceInfo source_;
};

}  // namespace

std::string printText(const Graph& graph, std::string_view weightsFile, bool verbose) {
  return printTextWith(graph, {.weightsFile = weightsFile, .verbose = verbose});
}

std::string printTextWith(const Graph& graph, const PrintOptions& options) {
  std::string text;
  ClassPrinter printer(graph, text, 0, options);
  printer.printHeader("GraphModule");
  printer.printFileDirectives(options.weightsFile);
  printer.printBody();
  return text;
}

}  // namespace ingot
