#include "ir/formats/text/function_parser.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ir/formats/text/annotation_syntax.h"
#include "ir/graph/control_flow.h"
#include "ir/graph/stored_graph.h"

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
    if (state_ == State::AfterDef) {
      if (parseFlattening(reader)) return;
      addInputs();
    }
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

// The module of an exported program annotates its flat inputs, `x: "f32[2]"; y: "f32[3]";`, and then assigns
// them, `x, y, = fx_pytree.tree_flatten_spec(...)`.
bool FunctionParser::parseFlattening(Reader& reader) {
  Reader ahead = reader;
  std::vector<Input> named;
  const auto takeName = [&] {
    Input& input = named.emplace_back(Input{.begin = ahead.position()});
    input.name = input.target = ahead.identifier();
  };
  if (ahead.accept("return")) return false;
  takeName();
  while (ahead.accept(":")) {
    named.back().annotation = ahead.expression();
    if (!ahead.accept(";") && !ahead.atEnd()) return false;
    if (!ahead.atEnd()) {
      takeName();
      continue;
    }
    flatInputs_.insert(flatInputs_.end(), named.begin(), named.end());
    reader = ahead;
    return true;
  }
  if (!ahead.accept(",")) return false;
  while (!ahead.accept("=")) {
    takeName();
    ahead.accept(",");
  }
  if (!ahead.expression().callee().ends_with("tree_flatten_spec")) return false;
  for (Input& input : named) {
    const auto annotated = std::ranges::find(flatInputs_, input.name, &Input::name);
    if (annotated != flatInputs_.end()) input.annotation = annotated->annotation;
  }
  inputs_ = std::move(named);
  reader = ahead;
  reader.expectEnd();
  return true;
}

// Dynamo writes `x += y;  iadd = x` and `x[i] = y;  setitem = x`.
std::optional<Node> FunctionParser::parseUpdate(Reader& reader) {
  static constexpr auto kUpdates =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"+", "iadd"},
                                                                    {"-", "isub"},
                                                                    {"*", "imul"},
                                                                    {"/", "itruediv"},
                                                                    {"//", "ifloordiv"},
                                                                    {"%", "imod"},
                                                                    {"**", "ipow"},
                                                                    {"@", "imatmul"},
                                                                    {"&", "iand"},
                                                                    {"|", "ior"},
                                                                    {"^", "ixor"},
                                                                    {"<<", "ilshift"},
                                                                    {">>", "irshift"}});
  Reader ahead = reader;
  const size_t begin = ahead.position();
  const std::string name = ahead.identifier();
  const auto* update =
      std::ranges::find_if(kUpdates, [&](const auto& known) { return ahead.accept(known.first); });
  Node node;
  if (update != kUpdates.end()) {
    node = {.target = fmt::format("operator.{}", update->second),
            .args = {values().arg({.text = name, .begin = begin, .end = begin + name.size()})}};
    reader = ahead;
  } else if (ahead.accept("[")) {
    node = values().value(reader.expression());
    node.target = "operator.setitem";
  } else {
    return std::nullopt;
  }
  reader.expect("=");
  node.args.push_back(values().arg(reader.expression()));
  reader.expect(";");
  return node;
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
  const std::optional<Node> update = parseUpdate(reader);
  const size_t begin = reader.position();
  const std::string name = reader.identifier();
  std::optional<Expr> annotation;
  if (reader.accept(":")) annotation = reader.expression();
  reader.expect("=");
  const Expr value = reader.expression();
  skipDeletions(reader);

  // The module of an exported program checks its inputs against their annotations.
  if (value.callee() == "self._guards_fn") return;
  // Dynamo renames its inputs: `l_x_ = L_x_`.
  if (!update && value.kind == Expr::Kind::Name && scope_.contains(value.text)) {
    define(name, begin, scope_.at(value.text));
    return;
  }
  Annotation described = annotationOf(annotation);
  Node node = update ? *update : values().value(value);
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
    const Expr returned = reader.expression();
    const bool isUnflattened = returned.callee().ends_with("tree_unflatten") && returned.operands.size() > 1;
    const Expr& item = isUnflattened ? returned.operands[1] : returned;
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
    std::vector<OutputSpec> writes;
    const Args written = takeWrites(items, begin, writes);
    addResults(items.size() == 1 ? items[0] : Arg(items), "out", results);
    results.insert(results.end(), written.begin(), written.end());
    graph_.outputs.insert(graph_.outputs.end(), writes.begin(), writes.end());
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

// A functional export returns the final values of what it changes, and only its signature tells them from
// results.
Args FunctionParser::takeWrites(Args& items, size_t begin, std::vector<OutputSpec>& specs) const {
  const std::vector<std::string>& inputs = file_.signature.writtenInputs;
  if (std::ranges::all_of(inputs, &std::string::empty)) return {};
  if (inputs.size() != items.size()) {
    throw SyntaxError(begin, fmt::format("{} values are returned, but the graph signature lists {}",
                                         items.size(), inputs.size()));
  }
  Args results;
  Args written;
  for (size_t i = 0; i < items.size(); ++i) {
    (inputs[i].empty() ? results : written).push_back(items[i]);
    if (inputs[i].empty()) continue;
    if (std::ranges::count(inputs_, inputs[i], &Input::target) == 0)
      throw SyntaxError(begin, fmt::format("the graph signature writes to {}, which is no input", inputs[i]));
    specs.push_back({.kind = OutputSpec::Kind::InputWrite, .name = inputs[i]});
  }
  items = std::move(results);
  return written;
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
  if (!expr) return {};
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

// PyTorch annotates the items of a branch's or a loop's result, but not the result.
void FunctionParser::annotateControlFlow() {
  for (const auto& node : graph_.nodes()) {
    if (!isControlFlow(*node) || node->annotation.kind != Annotation::Kind::Unknown) continue;
    // The second argument is a branch or the loop's body, and gives what the call does.
    const bool namesGraph = node->args.size() > 1 && node->args[1].is<Node*>();
    const auto body = graph_.subgraphs.find(namesGraph ? node->args[1].toNode()->target : "");
    if (body == graph_.subgraphs.end()) continue;
    Annotation list{.kind = Annotation::Kind::List};
    for (const Arg& value : body->second->output().args)
      list.items.push_back(value.is<Node*>() ? value.toNode()->annotation : Annotation::of(value));
    for (const auto& item : graph_.nodes()) {
      for (size_t i = 0; item->target == kGetItem && i < list.items.size(); ++i) {
        if (item->args == Args{node.get(), i} && item->annotation.kind != Annotation::Kind::Unknown)
          list.items[i] = item->annotation;
      }
    }
    if (std::ranges::count(list.items, Annotation::Kind::Unknown, &Annotation::kind) == 0)
      node->annotation = std::move(list);
  }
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
  if (!file_.hasVersion) annotateControlFlow();
  declareAttributes();
  return std::move(graph_);
}

}  // namespace ingot
