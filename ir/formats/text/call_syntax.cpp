#include "ir/formats/text/call_syntax.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/formats/spelling.h"

// Recursion is safe because readers bound the depth of arguments.
namespace ingot {
namespace {

using python::Expr;
using namespace std::string_view_literals;

constexpr std::string_view kOperatorPrefix = "torch.ops.";
/// The targets of `x.view(...)` and of calls to anything outside torch, math and operator.
constexpr std::string_view kMethodPrefix = "method.";
constexpr std::string_view kPythonPrefix = "python.";

struct Symbolic {
  std::string_view target;
  std::string_view symbol;
  size_t arity = 2;
};

constexpr auto kSymbolicOperators = std::to_array<Symbolic>(
    {{"operator.add", "+"},      {"operator.sub", "-"},       {"operator.mul", "*"},
     {"operator.truediv", "/"},  {"operator.floordiv", "//"}, {"operator.mod", "%"},
     {"operator.pow", "**"},     {"operator.matmul", "@"},    {"operator.lshift", "<<"},
     {"operator.rshift", ">>"},  {"operator.and_", "&"},      {"operator.or_", "|"},
     {"operator.xor", "^"},      {"operator.eq", "=="},       {"operator.ne", "!="},
     {"operator.lt", "<"},       {"operator.le", "<="},       {"operator.gt", ">"},
     {"operator.ge", ">="},      {"operator.neg", "-", 1},    {"operator.pos", "+", 1},
     {"operator.invert", "~", 1}});

bool isSpelledAsIs(std::string_view target) {
  return target.starts_with("torch.") || target.starts_with("math.") || target.starts_with("operator.");
}

std::string printFloat(double value) {
  std::string text = fmt::format("{}", value);
  if (text == "-nan") return "nan";
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string printDevice(const Device& device) {
  return fmt::format("device(type='{}'{})", device.type,
                     device.index ? fmt::format(", index={}", *device.index) : "");
}

std::string printArguments(std::span<const Arg> args, const Keywords& keywords = {}) {
  std::string text;
  for (const Arg& arg : args) text += (text.empty() ? "" : ", ") + printArg(arg);
  for (const Keyword& keyword : keywords) {
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", keyword.name, printArg(keyword.value));
  }
  return text;
}

std::string printAttributePath(std::string_view path) {
  // Each part nests the expression one level deeper, and the parser bounds that.
  if (std::ranges::count(path, '.') > python::Reader::kMaxHeight / 2)
    return fmt::format("getattr(self, {})", python::quote(path));
  std::string text = "self";
  while (true) {
    const std::string_view part = path.substr(0, path.find('.'));
    text = python::isIdentifier(part) ? fmt::format("{}.{}", text, part)
                                      : fmt::format("getattr({}, {})", text, python::quote(part));
    if (part.size() == path.size()) return text;
    path.remove_prefix(part.size() + 1);
  }
}

/// "self.layers.0.weight" for `getattr(self.layers, "0").weight`, and empty for what is no such path.
std::string attributePath(const Expr& expr) {
  const bool isGetattr =
      expr.callee() == "getattr" && expr.operands.size() == 3 && expr.operands[2].kind == Expr::Kind::String;
  if (!isGetattr && expr.kind != Expr::Kind::Attribute) return expr.isName("self") ? "self" : "";
  const std::string owner = attributePath(expr.operands[isGetattr ? 1 : 0]);
  return owner.empty() ? owner : owner + "." + (isGetattr ? expr.operands[2].text : expr.text);
}

std::optional<std::string> printAsOperator(const Node& node) {
  const Args& args = node.args;
  if (!node.keywords.empty() || std::ranges::none_of(args, &Arg::is<Node*>)) return std::nullopt;
  if (node.target == kGetItem && args.size() == 2 && args[0].is<Node*>()) {
    return fmt::format("{}[{}]", printArg(args[0]), printArg(args[1]));
  }
  const auto* found = std::ranges::find(kSymbolicOperators, node.target, &Symbolic::target);
  if (found == kSymbolicOperators.end() || args.size() != found->arity) return std::nullopt;
  const std::string first = printArg(args[0]);
  if (found->arity == 1) return std::string(found->symbol) + first;
  const bool needsParentheses = found->symbol == "**" && first.starts_with('-');
  return fmt::format("{} {} {}", needsParentheses ? "(" + first + ")" : first, found->symbol,
                     printArg(args[1]));
}

std::string printCall(const Node& node) {
  if (std::optional<std::string> text = printAsOperator(node)) return *text;
  const std::string& target = node.target;
  const std::string arguments = printArguments(node.args, node.keywords);
  if (!python::isDottedName(target) || target.starts_with(kOperatorPrefix)) {
    return fmt::format("torch.ops[{}]({})", python::quote(target), arguments);
  }
  return fmt::format("{}{}({})", isSpelledAsIs(target) ? "" : kOperatorPrefix, target, arguments);
}

std::string targetOf(const Expr& function) {
  if (function.kind == Expr::Kind::Subscript && function.operands[0].dottedName() == "torch.ops") {
    return function.operands[1].toString();
  }
  std::string name = attributePath(function);
  if (name.empty()) name = function.dottedName();
  if (name.empty()) function.refuse("expected the name of an operator");
  if (name.starts_with(kOperatorPrefix)) return name.substr(kOperatorPrefix.size());
  // FX imports the functions of these modules under flattened names.
  for (const std::string_view module : {"math"sv, "operator"sv}) {
    if (name.starts_with(fmt::format("{}_", module))) name[module.size()] = '.';
  }
  return isSpelledAsIs(name) ? name : std::string(kPythonPrefix) + name;
}

}  // namespace

std::string printArg(const Arg& arg) {
  if (arg.isNone()) return "None";
  if (arg.is<Node*>()) return arg.toNode()->name;
  if (arg.is<bool>()) return arg.toBool() ? "True" : "False";
  if (const Sym* value = arg.getIf<Sym>())
    return value->isConstant() ? value->str() : fmt::format("Sym({})", value->str());
  if (arg.is<double>()) return printFloat(arg.toDouble());
  if (arg.is<std::string>()) return python::quote(arg.toString());
  if (arg.is<DType>()) return fmt::format("torch.{}", torchName(arg.toDType()));
  if (arg.is<Device>()) return printDevice(arg.toDevice());
  if (arg.is<MemoryFormat>()) return fmt::format("torch.{}", kMemoryFormatNames[arg.toMemoryFormat()]);
  if (arg.is<Layout>()) return fmt::format("torch.{}", kLayoutNames[arg.toLayout()]);
  if (arg.is<Arg::List>()) return fmt::format("[{}]", printArguments(arg.toList()));
  bug("a graph's argument holds a tensor");
}

std::string printValue(const Node& node) {
  return node.kind == Node::Kind::GetAttr ? printAttributePath(node.target) : printCall(node);
}

Node ValueParser::value(const Expr& expr) const {
  if (const std::string path = attributePath(expr); path.starts_with("self.")) {
    return {.kind = Node::Kind::GetAttr, .target = path.substr("self."sv.size())};
  }
  if (expr.kind == Expr::Kind::Call) return call(expr);
  Node node;
  for (const Expr& operand : expr.operands) node.args.push_back(arg(operand));
  if (expr.kind == Expr::Kind::Subscript) {
    node.target = kGetItem;
  } else if (expr.kind == Expr::Kind::Attribute) {
    node.target = std::string(kPythonPrefix) + "getattr";
    node.args.emplace_back(expr.text);
  } else if (expr.kind == Expr::Kind::Unary || expr.kind == Expr::Kind::Binary) {
    for (const Symbolic& known : kSymbolicOperators) {
      if (known.symbol == expr.text && known.arity == node.args.size()) node.target = known.target;
    }
  }
  if (node.target.empty()) expr.refuse("expected a call, an item of a result or an attribute of self");
  return node;
}

Node ValueParser::call(const Expr& expr) const {
  const Expr& function = expr.operands[0];
  Node node;
  const bool isMethod = function.kind == Expr::Kind::Attribute &&
                        function.operands[0].kind == Expr::Kind::Name &&
                        scope_.contains(function.operands[0].text) && !isSpelledAsIs(function.dottedName());
  node.target = isMethod ? std::string(kMethodPrefix) + function.text : targetOf(function);
  if (isMethod) node.args.push_back(arg(function.operands[0]));
  for (const Expr& operand : std::span(expr.operands).subspan(1)) {
    if (operand.kind == Expr::Kind::Keyword) {
      node.keywords.push_back({operand.text, arg(operand.operands[0])});
    } else if (node.keywords.empty()) {
      node.args.push_back(arg(operand));
    } else {
      operand.refuse("a positional argument follows a keyword argument");
    }
  }
  return node;
}

Arg ValueParser::arg(const Expr& expr) const {
  switch (expr.kind) {
    case Expr::Kind::Int: return expr.integer;
    case Expr::Kind::Float: return expr.real;
    case Expr::Kind::String: return expr.text;
    case Expr::Kind::Name:
    case Expr::Kind::Attribute: return named(expr);
    case Expr::Kind::Call: return constructed(expr);
    case Expr::Kind::Other: return opaque(expr);
    case Expr::Kind::Sequence: {
      Args items;
      for (const Expr& item : expr.operands) items.push_back(arg(item));
      return items;
    }
    default: break;
  }
  if (expr.kind == Expr::Kind::Unary && expr.text == "-") {
    if (const Arg operand = arg(expr.operands[0]); operand.is<double>()) return -operand.toDouble();
  }
  // A complex literal is a sum whose second term is imaginary.
  if (expr.kind == Expr::Kind::Binary && expr.operands[1].kind == Expr::Kind::Other) return opaque(expr);
  expr.refuse("an argument must be a name or a literal; compute this on a line of its own");
}

Arg ValueParser::named(const Expr& expr) const {
  const std::string name = expr.dottedName();
  if (const auto found = scope_.find(name); found != scope_.end()) return found->second;
  if (name == "None") return {};
  if (name == "True" || name == "False") return name == "True";
  if (name == "inf" || name == "math.inf") return std::numeric_limits<double>::infinity();
  if (name == "nan" || name == "math.nan") return std::numeric_limits<double>::quiet_NaN();
  if (name == "..." || name == "Ellipsis") return opaque(expr);
  if (!name.starts_with("torch.")) expr.refuse(fmt::format("'{}' is not defined", opaque(expr).toString()));
  const std::string_view member = std::string_view(name).substr("torch."sv.size());
  if (const std::optional<DType> dtype = dtypeFromTorchName(member)) return *dtype;
  if (const std::optional<MemoryFormat> format = kMemoryFormatNames.find(member)) return *format;
  if (const std::optional<Layout> layout = kLayoutNames.find(member)) return *layout;
  return opaque(expr);
}

Arg ValueParser::constructed(const Expr& expr) const {
  const std::string callee = expr.callee();
  const std::span<const Expr> operands = std::span(expr.operands).subspan(1);
  const auto valueOf = [](const Expr& operand) {
    return operand.kind == Expr::Kind::Keyword ? operand.operands[0] : operand;
  };
  if (operands.size() == 1 && callee == "Sym") return symbols_.exact(operands[0]);
  if (operands.size() == 1 && callee == "torch.Size") return arg(operands[0]);
  if (operands.size() == 1 && callee == "float" && operands[0].kind == Expr::Kind::String) {
    const std::string& text = operands[0].text;
    if (text == "nan") return std::numeric_limits<double>::quiet_NaN();
    if (text == "inf" || text == "-inf")
      return (text == "inf" ? 1 : -1) * std::numeric_limits<double>::infinity();
  }
  if (!operands.empty() && (callee == "device" || callee == "torch.device")) {
    const std::string index = operands.size() > 1 ? fmt::format(":{}", valueOf(operands[1]).toInt()) : "";
    return parseDevice(valueOf(operands[0]).toString() + index);
  }
  if (callee.starts_with(kOperatorPrefix)) expr.refuse("calls do not nest; give this one a line of its own");
  return opaque(expr);
}

Arg ValueParser::opaque(const Expr& expr) const {
  return std::string(source_.substr(expr.begin, expr.end - expr.begin));
}

}  // namespace ingot
