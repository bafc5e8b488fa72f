#include "ir/text/function_parser.h"

#include <unordered_set>

#include "ir/stored_graph.h"
#include "ir/text/annotation_syntax.h"

namespace ingot {

using python::Expr;
using python::Reader;
using python::SyntaxError;

namespace {

// FX frees values after their last use with `;  x = y = None`.
void skipDeletions(Reader& reader) {
  if (!reader.accept(";") || reader.atEnd()) return;
  while (!reader.accept("None")) {
    reader.identifier();
    reader.expect("=");
  }
}

}  // namespace

void FunctionParser::parseStatement(Reader& reader) {
  assigned_ = nullptr;
  if (state_ == State::Returned) reader.refuse("nothing may follow the return but nested classes");
  if (state_ == State::BeforeDef) {
    if (!reader.accept("def"))
      reader.refuse("expected graph text, which starts with `class` or `def forward`");
    parseDef(reader);
    state_ = State::AfterDef;
  } else {
    if (state_ == State::AfterDef) addInputs();
    state_ = reader.accept("return") ? State::Returned : State::InBody;
    if (state_ == State::Returned) {
      parseReturn(reader);
    } else {
      parseAssignment(reader);
    }
  }
  reader.expectEnd();
}

void FunctionParser::parseDef(Reader& reader) {
  reader.identifier();
  reader.expect("(");
  reader.bracketed(")", [&] {
    if (reader.accept("self")) return;
    Input input{.begin = reader.position()};
    input.name = input.target = reader.identifier();
    if (reader.accept(":")) input.annotation = reader.expression();
    if (reader.accept("=")) reader.expression();
    inputs_.push_back(std::move(input));
  });
  if (reader.accept("->")) reader.expression();
  reader.expect(":");
}

void FunctionParser::addInputs() {
  for (const Input& input : inputs_) {
    Node node{.kind = Node::Kind::Placeholder,
              .name = input.name,
              .target = input.target,
              .annotation = annotationOf(input.annotation)};
    node.annotation.tensor.offset = input.offset;
    define(input.name, input.begin, graph_.append(std::move(node)));
  }
}

void FunctionParser::parseAssignment(Reader& reader) {
  const size_t begin = reader.position();
  const std::string name = reader.identifier();
  std::optional<Expr> annotation;
  if (reader.accept(":")) annotation = reader.expression();
  reader.expect("=");
  const Expr value = reader.expression();
  skipDeletions(reader);

  // Dynamo renames its inputs: `l_x_ = L_x_`.
  if (value.kind == Expr::Kind::Name && scope_.contains(value.text)) {
    define(name, begin, scope_.at(value.text));
    return;
  }
  Annotation described = annotationOf(annotation);
  Node node = values().value(value);
  node.name = name;
  node.annotation = std::move(described);
  node.source = source_;
  assigned_ = graph_.append(std::move(node));
  define(name, begin, assigned_);
}

void FunctionParser::parseReturn(Reader& reader) {
  const size_t begin = reader.position();
  Args items;
  do {
    if (reader.atEnd()) break;
    const Expr item = reader.expression();
    if (item.kind == Expr::Kind::Other || (item.kind == Expr::Kind::Call && item.callee() != "Sym")) {
      item.refuse("expected a name or a tuple of names");
    }
    items.push_back(values().arg(item));
  } while (reader.accept(","));
  if (items.size() == 1 && items[0].is<Arg::List>()) items = Args(items[0].toList());

  Args results;
  if (outputsAreNamed_) {
    results = std::move(items);
  } else if (isRoot_) {
    addResults(items.size() == 1 ? items[0] : Arg(items), "out", results);
  } else {
    // A subgraph's results are taken by position, so even None keeps its place.
    graph_.outputs = positionalOutputs(items.size());
    results = std::move(items);
  }
  if (results.size() != graph_.outputs.size()) {
    throw SyntaxError(begin, fmt::format("{} values are returned, but the outputs comment names {}",
                                         results.size(), graph_.outputs.size()));
  }
  graph_.append({.kind = Node::Kind::Output, .args = std::move(results)});
}

// Recursion is bounded by python::Reader::kMaxHeight.
void FunctionParser::addResults(const Arg& value, const std::string& name, Args& results) {
  if (const Args* items = value.getIf<Arg::List>()) {
    for (size_t i = 0; i < items->size(); ++i)
      addResults((*items)[i], fmt::format("{}.{}", name, i), results);
  } else if (!value.isNone()) {
    graph_.outputs.push_back({.name = name});
    results.push_back(value);
  }
}

void FunctionParser::define(const std::string& name, size_t begin, Node* node) {
  if (!scope_.emplace(name, node).second)
    throw SyntaxError(begin, fmt::format("'{}' is already defined", name));
}

Annotation FunctionParser::annotationOf(const std::optional<Expr>& expr) {
  if (!expr || expr->kind != Expr::Kind::String) return {};
  return parseAnnotation(*expr, file_.source, file_.symbols);
}

void FunctionParser::addSubgraph(const std::string& name, Graph subgraph) {
  if (!graph_.subgraphs.emplace(name, std::make_shared<const Graph>(std::move(subgraph))).second) {
    fail("the class {} is defined twice", name);
  }
}

// PyTorch lists the arguments that export froze as parameters without annotation or use.
void FunctionParser::dropFrozenArguments() {
  std::unordered_set<const Node*> used;
  for (const auto& node : graph_.nodes()) node->forEachInput([&](const Node* input) { used.insert(input); });
  graph_.eraseIf([&](const Node& node) {
    return node.kind == Node::Kind::Placeholder && node.annotation.kind == Annotation::Kind::Unknown &&
           !used.contains(&node);
  });
}

void FunctionParser::declareAttributes() {
  for (const auto& node : graph_.nodes()) {
    if (node->kind != Node::Kind::GetAttr || node->annotation.kind != Annotation::Kind::Tensor) continue;
    std::optional<TensorMeta>& meta = declarations_[node->target].meta;
    if (!meta) meta = node->meta();
  }
  // Those that are tied go last, so that their partners exist.
  for (const bool isTied : {false, true}) {
    for (const auto& [name, declaration] : declarations_) {
      if (declaration.tiedTo.empty() == isTied) continue;
      if (!declaration.meta)
        throw SyntaxError(declaration.begin, fmt::format("nothing gives the dtype and sizes of {}", name));
      declareAttribute(graph_, name, declaration.kind, *declaration.meta, declaration.tiedTo);
    }
  }
}

Graph FunctionParser::finish() {
  if (state_ == State::BeforeDef) fail("expected `def forward`");
  if (state_ != State::Returned) fail("the function ends without a return; is the text cut short?");
  if (isRoot_ && !file_.hasVersion) dropFrozenArguments();
  declareAttributes();
  return std::move(graph_);
}

}  // namespace ingot
