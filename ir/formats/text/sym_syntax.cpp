#include "ir/formats/text/sym_syntax.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

// Recursion is bounded by python::Reader::kMaxHeight.
namespace ingot {
namespace {

using python::Expr;
using Type = Annotation::Kind;

/// PyTorch computes some sizes through floats, as in `math.ceil(s0 / 2)`. Those are followed as fractions for
/// as long as the float would be exact, plus one last division.
struct Value {
  Sym numerator;
  Sym denominator = 1;
  Type type = Type::Int;

  bool isExact() const {
    if (!denominator.isConstant() || denominator.value() <= 0) return false;
    return type != Type::Float || std::has_single_bit(static_cast<uint64_t>(denominator.value()));
  }
};

enum class Function : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  Power,
  FloorDivide,
  Modulo,
  Min,
  Max,
  And,
  Or,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Rational,
  Identity,
  Negate,
  Not,
  Abs,
  Bool,
  Float,
  Floor,
  Ceil,
  Truncate
};

constexpr bool isUnary(Function function) { return function >= Function::Identity; }

std::optional<Function> functionNamed(std::string_view name) {
  using enum Function;
  static constexpr auto kSpellings = std::to_array<std::pair<Function, std::string_view>>(
      {{Add, " + Add "},
       {Subtract, " - "},
       {Multiply, " * Mul "},
       {Divide, " / IntTrueDiv FloatTrueDiv "},
       {Power, " ** Pow PowByNatural "},
       {FloorDivide, " // FloorDiv CleanDiv "},
       {Modulo, " % Mod PythonMod "},
       {Min, " min Min torch.sym_min "},
       {Max, " max Max torch.sym_max "},
       {And, " and & And "},
       {Or, " or | Or "},
       {Equal, " == Eq Equality "},
       {NotEqual, " != Ne Unequality "},
       {Less, " < Lt StrictLessThan "},
       {LessEqual, " <= Le LessThan "},
       {Greater, " > Gt StrictGreaterThan "},
       {GreaterEqual, " >= Ge GreaterThan "},
       {Rational, " Rational "},
       {Identity, " Integer Identity "},
       {Not, " not ~ Not torch.sym_not "},
       {Abs, " abs Abs "},
       {Bool, " bool "},
       {Float, " float ToFloat torch.sym_float "},
       {Floor, " floor FloorToInt math.floor "},
       {Ceil, " ceiling CeilToInt math.ceil "},
       {Truncate, " int TruncToInt math.trunc torch.sym_int "}});
  const std::string word = fmt::format(" {} ", name);
  for (const auto& [function, spellings] : kSpellings) {
    if (spellings.find(word) != std::string_view::npos) return function;
  }
  return std::nullopt;
}

void require(bool understood, const Expr& expr) {
  if (!understood) throw NotUnderstood(expr.begin, "this expression is not understood as a size");
}

Value condition(Sym value) { return {.numerator = std::move(value), .type = Type::Bool}; }

const Sym& integer(const Value& value, const Expr& expr) {
  require(value.type != Type::Float && value.denominator == 1, expr);
  return value.numerator;
}

const Sym& truth(const Value& value, const Expr& expr) {
  require(value.type == Type::Bool, expr);
  return value.numerator;
}

constexpr int kMaxFactors = 1024;
/// A float is understood if it is a whole number of such parts.
constexpr int64_t kScale = 1024;

// Products are expanded, so a short expression could otherwise take any amount of memory.
Sym multiply(const Sym& a, const Sym& b, const Expr& expr) {
  const auto weight = [](const Sym& value) {
    size_t factors = 1;
    for (const Term& term : value.terms()) factors += term.factors.size();
    return factors;
  };
  require(weight(a) * weight(b) <= size_t{4} * kMaxFactors, expr);
  return a * b;
}

Value fromFloat(double number, const Expr& expr) {
  require(std::abs(number) < kScale * kScale && std::trunc(number * kScale) == number * kScale, expr);
  const auto scaled = static_cast<int64_t>(number * kScale);
  const int64_t common = std::gcd(scaled, kScale);
  return {scaled / common, kScale / common, Type::Float};
}

Value applyUnary(Function function, const Value& a, const Expr& expr) {
  const auto floor = [&] { return floorDiv(a.numerator, a.denominator); };
  const auto ceil = [&] {
    const bool isPositive = provenLess(0, a.denominator);
    return isPositive ? ceilDiv(a.numerator, a.denominator) : -floorDiv(-a.numerator, a.denominator);
  };
  switch (function) {
    case Function::Negate: return {-a.numerator, a.denominator, a.type == Type::Float ? a.type : Type::Int};
    case Function::Not: return condition(1 - truth(a, expr));
    case Function::Abs: return {max(integer(a, expr), -a.numerator)};
    case Function::Bool: {
      const Range range = bounds(integer(a, expr));
      return condition(range.min >= 0 && range.max <= 1 ? a.numerator : 1 - isEqual(a.numerator, 0));
    }
    case Function::Float: return {a.numerator, a.denominator, Type::Float};
    case Function::Floor: return {floor()};
    case Function::Ceil: return {ceil()};
    case Function::Truncate:
      if (a.denominator == 1) return {a.numerator};
      return {provenLessEqual(0, floor()) ? floor() : max(floor(), 0) + min(ceil(), 0)};
    default: return a;
  }
}

Value power(const Sym& base, const Sym& exponent, const Expr& expr) {
  require(exponent.isConstant() && exponent.value() >= 0 && exponent.value() < 64, expr);
  Sym result = 1;
  for (int64_t i = 0; i < exponent.value(); ++i) result = multiply(result, base, expr);
  return {result};
}

Value applyBinary(Function function, const Value& a, const Value& b, const Expr& expr) {
  require(a.isExact() && b.isExact(), expr);
  const Type type = a.type == Type::Float || b.type == Type::Float ? Type::Float : Type::Int;
  // Both over a common, positive denominator.
  const Sym common = a.denominator * b.denominator;
  const Sym x = a.numerator * b.denominator;
  const Sym y = b.numerator * a.denominator;
  switch (function) {
    case Function::Add: return {x + y, common, type};
    case Function::Subtract: return {x - y, common, type};
    case Function::Multiply: return {multiply(a.numerator, b.numerator, expr), common, type};
    case Function::Divide: return {x, y, Type::Float};
    case Function::Rational: return {x, y, type};
    case Function::Power: return power(integer(a, expr), integer(b, expr), expr);
    case Function::FloorDivide: return {floorDiv(x, y), 1, type};
    case Function::Modulo: return {mod(x, y), common, type};
    case Function::Min: return {min(x, y), common, type};
    case Function::Max: return {max(x, y), common, type};
    case Function::And: return condition(min(truth(a, expr), truth(b, expr)));
    case Function::Or: return condition(max(truth(a, expr), truth(b, expr)));
    case Function::Equal: return condition(isEqual(x, y));
    case Function::NotEqual: return condition(1 - isEqual(x, y));
    case Function::Less: return condition(isLess(x, y));
    case Function::LessEqual: return condition(isLessEqual(x, y));
    case Function::Greater: return condition(isLess(y, x));
    default: return condition(isLessEqual(y, x));
  }
}

Value evaluate(const Expr& expr, const SymResolver& resolve);

/// Takes from `budget` what writing `value` out in full would cost, and stops once it is spent.
bool fits(const Sym& value, int& budget) {
  for (const Term& term : value.terms()) {
    for (const auto& factor : term.factors) {
      --budget;
      if (budget < 0 || (!factor->isLeaf() && !(fits(factor->a, budget) && fits(factor->b, budget))))
        return false;
    }
  }
  return true;
}

// `a % b` mentions both operands twice, so each level of a short expression could double its cost.
Value bounded(Value value, const Expr& expr) {
  int budget = kMaxFactors;
  require(fits(value.numerator, budget) && fits(value.denominator, budget), expr);
  return value;
}

Value apply(std::optional<Function> function, std::span<const Expr> operands, const Expr& expr,
            const SymResolver& resolve) {
  require(function && (isUnary(*function) ? operands.size() == 1 : operands.size() >= 2), expr);
  Value result = evaluate(operands[0], resolve);
  if (isUnary(*function)) return bounded(applyUnary(*function, result, expr), expr);
  for (const Expr& operand : operands.subspan(1))
    result = bounded(applyBinary(*function, result, evaluate(operand, resolve), expr), expr);
  return result;
}

Value evaluate(const Expr& expr, const SymResolver& resolve) {
  if (expr.isName("True") || expr.isName("true")) return condition(1);
  if (expr.isName("False") || expr.isName("false")) return condition(0);
  if (std::optional<Sym> resolved = resolve(expr)) return {*resolved};
  const std::vector<Expr>& operands = expr.operands;
  switch (expr.kind) {
    case Expr::Kind::Int: return {expr.integer};
    case Expr::Kind::Float: return fromFloat(expr.real, expr);
    case Expr::Kind::Unary:
      return apply(expr.text == "-" ? Function::Negate : functionNamed(expr.text), operands, expr, resolve);
    case Expr::Kind::Binary: return apply(functionNamed(expr.text), operands, expr, resolve);
    case Expr::Kind::Conditional: {
      const Sym taken = truth(evaluate(operands[1], resolve), expr);
      return bounded({multiply(taken, integer(evaluate(operands[0], resolve), expr), expr) +
                      multiply(1 - taken, integer(evaluate(operands[2], resolve), expr), expr)},
                     expr);
    }
    case Expr::Kind::Call:
      if (expr.callee() == "Float" && operands.size() > 1) {
        const Expr digits = python::parseExpression(operands[1].toString());
        require(digits.kind == Expr::Kind::Float, expr);
        return fromFloat(digits.real, expr);
      }
      return apply(functionNamed(expr.callee()), std::span(operands).subspan(1), expr, resolve);
    default: throw NotUnderstood(expr.begin, "expected a size");
  }
}

bool isFloatSymbol(std::string_view name) {
  return python::isNumbered(name, "zf") || python::isNumbered(name, "zuf");
}

// SymPy leaves a fraction such as s0/2 only where it knows that the division is exact.
Sym toSym(const Value& value) {
  return value.denominator == 1 ? value.numerator : floorDiv(value.numerator, value.denominator);
}

}  // namespace

Sym evaluateSym(const Expr& expr, const SymResolver& resolve) {
  const Value value = evaluate(expr, resolve);
  require(value.type != Type::Float, expr);
  return toSym(value);
}

std::optional<Sym> scaledSize(const Expr& expr, const SymResolver& resolve) {
  if (expr.kind != Expr::Kind::Call || expr.operands.size() != 2 ||
      functionNamed(expr.callee()) != Function::Truncate)
    return std::nullopt;
  const Expr& product = expr.operands[1];
  const bool isCall = product.kind == Expr::Kind::Call;
  const auto factors = std::span(product.operands).subspan(isCall ? 1 : 0);
  if (factors.size() != 2 || functionNamed(isCall ? product.callee() : product.text) != Function::Multiply)
    return std::nullopt;
  const bool isRepr = factors[0].callee() == "Float" && factors[0].operands.size() > 1;
  const Expr factor = isRepr ? python::parseExpression(factors[0].operands[1].toString()) : factors[0];
  if (factor.kind != Expr::Kind::Float || factor.real <= 0 ||
      std::trunc(factor.real * kScale) == factor.real * kScale)
    return std::nullopt;
  const Value size = evaluate(factors[1], resolve);
  if (size.denominator != 1) return std::nullopt;
  return Sym::symbol(fmt::format(
      "scaled{}",
      static_cast<uint32_t>(combineHash(size.numerator.hash(), std::bit_cast<uint64_t>(factor.real)))));
}

void SymbolTable::declare(const std::string& name, Range range) {
  if (!python::isIdentifier(name)) fail("'{}' is not a name for a size", name);
  if (range.min > range.max || range.min < -kUnbounded) fail("the range of {} is empty or too wide", name);
  if (!symbols_.emplace(name, Sym::symbol(name, range)).second)
    fail("the size {} is declared after it is first mentioned", name);
}

Sym SymbolTable::symbol(const std::string& name) {
  if (!symbols_.contains(name)) declare(name, isDataDependentSymbol(name) ? Range() : Range{.min = 1});
  return symbols_.at(name);
}

SymResolver SymbolTable::resolver() {
  return [this](const Expr& expr) -> std::optional<Sym> {
    const bool isRepr = expr.callee() == "Symbol" && expr.operands.size() > 1;
    if (!isRepr && expr.kind != Expr::Kind::Name) return std::nullopt;
    const std::string& name = isRepr ? expr.operands[1].toString() : expr.text;
    if (isFloatSymbol(name) || name == "None" || !python::isIdentifier(name)) return std::nullopt;
    return symbol(name);
  };
}

Sym SymbolTable::size(const Expr& expr, std::string_view source) {
  try {
    if (const auto scaled = scaledSize(expr, resolver())) return *scaled;
    return exact(expr);
  } catch (const NotUnderstood&) {
    if (expr.kind != Expr::Kind::Call && expr.kind != Expr::Kind::Binary) throw;
  }
  const std::string text(source.substr(expr.begin, expr.end - expr.begin));
  for (size_t number = opaque_.size(); !opaque_.contains(text); ++number) {
    const std::string name = fmt::format("unknown{}", number);
    if (symbols_.contains(name)) continue;
    declare(name, {.min = 0});
    opaque_[text] = symbol(name);
  }
  return opaque_.at(text);
}

Annotation SymbolTable::scalar(const Expr& expr) {
  if (expr.isName("float") || (expr.kind == Expr::Kind::Name && isFloatSymbol(expr.text)))
    return {.kind = Type::Float};
  try {
    const Value value = evaluate(expr, resolver());
    return {.kind = value.type, .scalar = value.type == Type::Float ? Sym() : toSym(value)};
  } catch (const NotUnderstood&) {
    return {};
  }
}

}  // namespace ingot
