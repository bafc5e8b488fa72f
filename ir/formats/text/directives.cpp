// The comments that the text parser reads: source lines, and `# ingot: KEYWORD ARGUMENTS`.
#include <algorithm>
#include <utility>

#include "ir/formats/json/json.h"
#include "ir/formats/spelling.h"
#include "ir/formats/text/annotation_syntax.h"
#include "ir/formats/text/function_parser.h"
#include "ir/formats/text/source_comment.h"
#include "ir/graph/stored_graph.h"

namespace ingot {

using python::Expr;
using python::SyntaxError;

/// The arguments are written as in a Python call, and each must be taken exactly once.
class FunctionParser::Directive {
 public:
  Directive(python::Reader& reader, std::string keyword, size_t begin)
      : keyword_(std::move(keyword)), begin_(begin) {
    while (!reader.atEnd()) {
      arguments_.push_back(reader.argument());
      if (!reader.accept(",")) reader.expectEnd();
    }
  }

  const std::string& keyword() const { return keyword_; }
  size_t begin() const { return begin_; }
  bool hasNext() const { return !arguments_.empty() && arguments_.front().kind != Expr::Kind::Keyword; }

  Expr next() {
    if (!hasNext()) throw SyntaxError(begin_, fmt::format("`{}` needs more arguments", keyword_));
    return take(arguments_.begin());
  }

  std::string nextName() {
    const Expr name = next();
    if (name.kind != Expr::Kind::Name) name.refuse("expected a name");
    return name.text;
  }

  std::optional<Expr> option(std::string_view name) {
    const auto found = std::ranges::find_if(
        arguments_, [&](const Expr& expr) { return expr.kind == Expr::Kind::Keyword && expr.text == name; });
    if (found == arguments_.end()) return std::nullopt;
    return take(found).operands[0];
  }

  void expectAllTaken() const {
    if (!arguments_.empty()) arguments_.front().refuse(fmt::format("`{}` takes no such argument", keyword_));
  }

 private:
  Expr take(std::vector<Expr>::iterator position) {
    Expr taken = std::move(*position);
    arguments_.erase(position);
    return taken;
  }

  std::string keyword_;
  size_t begin_;
  std::vector<Expr> arguments_;
};

namespace {

constexpr std::string_view kDirectiveMark = "ingot:";

OutputSpec parseOutputSpec(const Expr& expr) {
  if (expr.kind == Expr::Kind::String) return {.name = expr.text};
  const std::optional<OutputSpec::Kind> kind = kOutputKindNames.find(expr.callee());
  if (!kind || expr.operands.size() != 2)
    expr.refuse(R"(expected "NAME", input_write("NAME") or attribute_write("NAME"))");
  return {.kind = *kind, .name = expr.operands[1].toString()};
}

}  // namespace

void FunctionParser::parseComment(size_t begin, bool isAlone) {
  std::string_view line = file_.source.substr(0, file_.source.find('\n', begin));
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  const std::string_view comment = line.substr(begin);
  const size_t mark = line.find_first_not_of(" \t", begin + 1);
  if (mark == std::string_view::npos || !line.substr(mark).starts_with(kDirectiveMark)) {
    if (std::optional<SourceInfo> source = parseSourceComment(comment); source && isAlone)
      source_ = std::move(*source);
    return;
  }
  python::Reader reader(line, mark + kDirectiveMark.size());
  const size_t keywordBegin = reader.position();
  const std::string keyword = reader.identifier();
  if (keyword == "input_tree" || keyword == "output_tree") {
    const std::string_view tree = line.substr(reader.position());
    Json::parse(tree);
    (keyword == "input_tree" ? graph_.convention.inputTree : graph_.convention.outputTree) = tree;
    return;
  }
  Directive directive(reader, keyword, keywordBegin);
  if (isAlone) assigned_ = nullptr;
  if (!applyToFile(directive) && !applyToGraph(directive) && !applyToNode(directive)) {
    throw SyntaxError(keywordBegin, fmt::format("`{}` is not one of Ingot's comments", keyword));
  }
  directive.expectAllTaken();
}

bool FunctionParser::applyToFile(Directive& directive) {
  const std::string& keyword = directive.keyword();
  if (keyword == "version") {
    checkGraphFormatVersion(directive.next().toInt());
    file_.hasVersion = true;
  } else if (keyword == "weights") {
    file_.weightsFile = directive.next().toString();
  } else if (keyword == "size") {
    Range range;
    if (const std::optional<Expr> bound = directive.option("min")) range.min = bound->toInt();
    if (const std::optional<Expr> bound = directive.option("max")) range.max = bound->toInt();
    file_.symbols.declare(directive.nextName(), range);
  } else {
    return false;
  }
  return true;
}

bool FunctionParser::applyToGraph(Directive& directive) {
  const std::string& keyword = directive.keyword();
  if (keyword == "guard") {
    Guard guard{.condition = file_.symbols.exact(directive.next())};
    guard.message = directive.hasNext() ? directive.next().toString() : guard.condition.str();
    graph_.guards.push_back(std::move(guard));
  } else if (keyword == "input") {
    describeInput(directive);
  } else if (keyword == "outputs") {
    if (state_ == State::Returned) fail("the outputs comment must come before the return");
    outputsAreNamed_ = true;
    while (directive.hasNext()) graph_.outputs.push_back(parseOutputSpec(directive.next()));
  } else if (const std::optional<Attribute::Kind> kind = kAttributeKindNames.find(keyword)) {
    const std::string name = directive.next().toString();
    Declaration declaration{.kind = *kind, .begin = directive.begin()};
    if (directive.hasNext()) {
      const Annotation annotation = parseYield(directive.next());
      if (annotation.kind != Annotation::Kind::Tensor) fail("the attribute {} must be a tensor", name);
      declaration.meta = annotation.tensor;
    }
    if (const std::optional<Expr> partner = directive.option("tied_to"))
      declaration.tiedTo = partner->toString();
    if (!declarations_.emplace(name, std::move(declaration)).second)
      fail("the attribute {} is declared twice", name);
  } else {
    return false;
  }
  return true;
}

bool FunctionParser::applyToNode(Directive& directive) {
  const std::string& keyword = directive.keyword();
  if (keyword == "module") {
    source_.module = directive.next().toString();
  } else if (keyword == "source") {
    source_ = {.file = directive.next().toString(),
               .line = static_cast<int>(directive.next().toInt()),
               .function = directive.next().toString(),
               .code = directive.next().toString()};
  } else if (keyword == "yields") {
    if (assigned_ == nullptr) fail("`yields` belongs at the end of an assignment's line");
    assigned_->annotation = parseYield(directive.next());
  } else if (keyword == "offset") {
    if (assigned_ == nullptr || assigned_->annotation.kind != Annotation::Kind::Tensor) {
      fail("`offset` belongs at the end of a line that assigns an annotated tensor");
    }
    assigned_->annotation.tensor.offset = file_.symbols.exact(directive.next());
  } else {
    return false;
  }
  return true;
}

void FunctionParser::describeInput(Directive& directive) {
  if (state_ != State::AfterDef) fail("`input` belongs between `def forward` and the first statement");
  const std::string name = directive.nextName();
  const auto input = std::ranges::find(inputs_, name, &Input::name);
  if (input == inputs_.end()) fail("the function has no parameter {}", name);
  if (const std::optional<Expr> target = directive.option("name")) input->target = target->toString();
  if (const std::optional<Expr> offset = directive.option("offset"))
    input->offset = file_.symbols.exact(*offset);
}

// Recursion is bounded by python::Reader::kMaxHeight.
Annotation FunctionParser::parseYield(const Expr& expr) {
  if (expr.kind == Expr::Kind::Sequence) {
    Annotation list{.kind = Annotation::Kind::List};
    for (const Expr& item : expr.operands) list.items.push_back(parseYield(item));
    return list;
  }
  if (expr.callee() != "view") return parseAnnotation(expr, file_.source, file_.symbols);
  const std::vector<Expr>& operands = expr.operands;
  if (operands.size() != 3 || operands[2].kind != Expr::Kind::Keyword || operands[2].text != "offset") {
    expr.refuse(R"(expected view("ANNOTATION", offset=N))");
  }
  Annotation annotation = parseAnnotation(operands[1], file_.source, file_.symbols);
  if (annotation.kind != Annotation::Kind::Tensor) expr.refuse("only a tensor has an offset");
  annotation.tensor.offset = file_.symbols.exact(operands[2].operands[0]);
  return annotation;
}

}  // namespace ingot
