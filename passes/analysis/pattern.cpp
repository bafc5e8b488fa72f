// Recursion is bounded by the height of expressions, since an idiom uses only earlier ones.
#include "passes/analysis/pattern.h"

#include "ir/dispatch/operator.h"
#include "ir/formats/text/call_syntax.h"

namespace ingot {
namespace {

using python::Expr;

constexpr std::string_view kIdioms = R"(
  add(a, b) = aten.add.Tensor(a, b) | aten.add.Scalar(a, b) | prim.map('add', [a, b], _)
  mul(a, b) = aten.mul.Tensor(a, b) | aten.mul.Scalar(a, b) | prim.map('mul', [a, b], _)
  a + b = add(a, b) | add(b, a)
  a * b = mul(a, b) | mul(b, a)
  a - b = aten.sub.Tensor(a, b) | prim.map('sub', [a, b], _)
  a / b = aten.div.Tensor(a, b) | aten.div.Scalar(a, b) | prim.map('div', [a, b], _)
  a ** b = aten.pow.Tensor_Scalar(a, b)
  a @ b = aten.matmul.default(a, b) | aten.bmm.default(a, b) | aten.mm.default(a, b) | prim.matmul(a, b)
  square(a) = a ** 2 | aten.square.default(a) | mul(a, a)
  sqrt(a) = aten.sqrt.default(a) | a ** 0.5
  rsqrt(a) = aten.rsqrt.default(a) | a ** (-0.5)
  exp(a) = aten.exp.default(a) | prim.map('exp', [a], _)
  mean(a, dims) = aten.mean.dim(a, dims, True, dtype=_)
  where(c, a, b) = (aten.where.self(c, a, b) | aten.where.ScalarSelf(c, a, b) | aten.where.ScalarOther(c, a, b)
                    | aten.masked_fill.Scalar(b, c, a) | prim.map('where', [c, a, b], _))
  regrouped(a) = (aten.view.default(a, _) | aten._unsafe_view.default(a, _) | aten.reshape.default(a, _)
                  | aten.expand.default(a, _) | aten.clone.default(a, memory_format=_) | prim.reshape(a, _))
)";

/// The two sides of each definition, by its name or symbol. The pattern itself is under the empty name.
using Idioms = std::map<std::string, std::pair<Expr, Expr>>;

std::string nameOf(const Expr& expr) { return expr.kind == Expr::Kind::Call ? expr.callee() : expr.text; }

std::span<const Expr> operandsOf(const Expr& expr) {
  return std::span(expr.operands).subspan(expr.kind == Expr::Kind::Call ? 1 : 0);
}

Idioms readIdioms(std::string_view text) {
  Idioms idioms;
  for (size_t at = 0; (at = text.find_first_not_of(" \n", at)) != std::string_view::npos;) {
    python::Reader reader(text, at);
    const Expr left = reader.expression();
    const bool defines = reader.accept("=");
    idioms[defines ? nameOf(left) : ""] = {left, defines ? reader.expression() : left};
    reader.expectEnd();
    at = reader.position();
  }
  return idioms;
}

class PatternParser {
 public:
  explicit PatternParser(std::string_view text) : own_(readIdioms(text)) {
    graph.append({.kind = Node::Kind::Output, .args = {read(own_.at("").second, {})}});
  }

  Graph graph;

 private:
  using Scope = std::map<std::string, Arg>;

  Arg read(const Expr& expr, const Scope& parameters) {
    using enum Expr::Kind;
    static const Idioms shared = readIdioms(kIdioms);
    static const std::map<std::string, std::string_view> targets = {
        {"|", kEither}, {"&", kBoth}, {"sole", kSole}, {"", kGetItem}};
    const std::string name = nameOf(expr);
    const bool isCall = expr.kind == Call || expr.kind == Binary || expr.kind == Subscript;
    if (!isCall && expr.kind != Sequence &&
        (expr.kind != Name || name == "None" || name == "True" || name == "False")) {
      SymbolTable symbols;
      return ValueParser({}, {}, symbols).arg(expr);
    }
    if (expr.kind == Name && parameters.contains(name)) return parameters.at(name);
    if (expr.kind == Name && !own_.contains(name)) {
      if (name == "_" || !variables_.contains(name))
        variables_[name] = graph.append({.kind = Node::Kind::Placeholder, .target = name});
      return variables_[name];
    }
    Node node{.target = targets.contains(name) ? std::string(targets.at(name)) : name};
    for (const Expr& operand : operandsOf(expr)) {
      if (operand.kind == Keyword) {
        node.keywords.push_back({operand.text, read(operand.operands[0], parameters)});
      } else {
        node.args.push_back(read(operand, parameters));
      }
    }
    if (expr.kind == Sequence) return node.args;
    if (targets.contains(name) || OperatorTable::builtin().find(name) != nullptr)
      return graph.append(std::move(node));
    const auto& [head, body] = (own_.contains(name) ? own_ : shared).at(name);
    Scope given;
    for (size_t i = 0; i < operandsOf(head).size(); ++i) given[operandsOf(head)[i].text] = node.args.at(i);
    return read(body, given);
  }

  const Idioms own_;
  Scope variables_;
};

}  // namespace

Graph parsePattern(std::string_view text) { return PatternParser(text).graph; }

}  // namespace ingot
