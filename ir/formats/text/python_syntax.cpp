#include "ir/formats/text/python_syntax.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

// Recursion is bounded by Reader::kMaxHeight.
namespace ingot::python {
namespace {

using Kind = Expr::Kind;

constexpr int kNotPrecedence = 3;
constexpr int kComparisonPrecedence = 4;

/// Zero for anything but a left-associative binary operator.
int precedence(std::string_view token) {
  static constexpr auto kOperators = std::to_array<std::pair<std::string_view, int>>(
      {{"or", 1}, {"and", 2}, {"==", 4}, {"!=", 4},  {"<", 4},  {"<=", 4}, {">", 4},
       {">=", 4}, {"|", 5},   {"^", 6},  {"&", 7},   {"<<", 8}, {">>", 8}, {"+", 9},
       {"-", 9},  {"*", 10},  {"/", 10}, {"//", 10}, {"%", 10}, {"@", 10}});
  for (const auto& [symbol, level] : kOperators) {
    if (symbol == token) return level;
  }
  return 0;
}

template <typename... Exprs>
std::vector<Expr> listOf(Exprs... exprs) {
  std::vector<Expr> list;
  (list.push_back(std::move(exprs)), ...);
  return list;
}

}  // namespace

std::string Expr::dottedName() const {
  if (kind == Kind::Name) return text;
  if (kind != Kind::Attribute) return {};
  const std::string owner = operands[0].dottedName();
  return owner.empty() ? owner : owner + "." + text;
}

std::string Expr::callee() const { return kind == Kind::Call ? operands[0].dottedName() : std::string(); }

const std::string& Expr::toString() const {
  if (kind != Kind::String) refuse("expected a string");
  return text;
}

int64_t Expr::toInt() const {
  if (kind != Kind::Int) refuse("expected an integer");
  return integer;
}

size_t Reader::position() {
  while (position_ < source_.size()) {
    const char c = source_[position_];
    if (c == ' ' || c == '\t' || c == '\r' || (brackets_ > 0 && c == '\n')) {
      ++position_;
    } else if (brackets_ > 0 && c == '#') {
      position_ = std::min(source_.find('\n', position_), source_.size());
    } else {
      break;
    }
  }
  return position_;
}

std::string_view Reader::peek() {
  const std::string_view rest = source_.substr(position());
  if (rest.empty() || rest[0] == '\n' || rest[0] == '#') return {};
  if (isWordCharacter(rest[0])) return {rest.begin(), std::ranges::find_if_not(rest, isWordCharacter)};
  for (const std::string_view token : {"...", "**", "//", "==", "!=", "<=", ">=", "<<", ">>", "->"}) {
    if (rest.starts_with(token)) return token;
  }
  return rest.substr(0, 1);
}

bool Reader::accept(std::string_view token) {
  if (peek() != token) return false;
  position_ += token.size();
  return true;
}

void Reader::expect(std::string_view token) {
  if (!accept(token)) refuseExpecting(fmt::format("'{}'", token));
}

bool Reader::atEnd() { return peek().empty(); }

void Reader::expectEnd() {
  if (!atEnd()) refuseExpecting("the end of the line");
}

void Reader::refuseExpecting(std::string_view wanted) {
  if (atEnd()) refuse(fmt::format("expected {} but the line ends", wanted));
  refuse(fmt::format("expected {} but found '{:.40}'", wanted, peek()));
}

std::string Reader::identifier() {
  const std::string_view token = peek();
  if (!isIdentifier(token)) refuseExpecting("a name");
  position_ += token.size();
  return std::string(token);
}

Expr Reader::finish(Kind kind, size_t begin, std::string_view text, std::vector<Expr> operands) const {
  Expr expr{.kind = kind,
            .text = std::string(text),
            .operands = std::move(operands),
            .begin = begin,
            .end = position_};
  while (expr.end > begin && source_[expr.end - 1] == ' ') --expr.end;
  for (const Expr& operand : expr.operands) expr.height = std::max(expr.height, operand.height + 1);
  if (expr.height > kMaxHeight)
    expr.refuse(fmt::format("the expression nests deeper than {} levels", kMaxHeight));
  return expr;
}

Expr Reader::expression() {
  Expr value = binary(1);
  if (!accept("if")) return value;
  const size_t begin = value.begin;
  Expr condition = binary(1);
  expect("else");
  ++depth_;
  Expr otherwise = expression();
  --depth_;
  return finish(Kind::Conditional, begin, {},
                listOf(std::move(value), std::move(condition), std::move(otherwise)));
}

Expr Reader::argument() {
  Expr value = expression();
  if (value.kind != Kind::Name || !accept("=")) return value;
  return finish(Kind::Keyword, value.begin, value.text, listOf(expression()));
}

Expr Reader::binary(int lowestPrecedence) {
  const size_t begin = position();
  Expr left = unary();
  int previous = 0;
  while (precedence(peek()) >= lowestPrecedence) {
    const std::string_view symbol = peek();
    const int level = precedence(symbol);
    if (level == kComparisonPrecedence && previous == level) refuse("chained comparisons are not supported");
    previous = level;
    position_ += symbol.size();
    Expr right = binary(level + 1);
    left = finish(Kind::Binary, begin, symbol, listOf(std::move(left), std::move(right)));
  }
  return left;
}

// Every level of nesting passes through here.
Expr Reader::unary() {
  if (++parts_ > kMaxParts)
    refuse(fmt::format("the statement has more parts than the limit of {}", kMaxParts));
  if (++depth_ > kMaxHeight) refuse(fmt::format("the expression nests deeper than {} levels", kMaxHeight));
  const size_t begin = position();
  const std::string_view symbol = peek();
  Expr result;
  if (accept("not")) {
    result = finish(Kind::Unary, begin, symbol, listOf(binary(kNotPrecedence)));
  } else if (symbol == "-" && begin + 1 < source_.size() && isDigit(source_[begin + 1])) {
    // Read as one literal, because the lowest integer has no positive counterpart.
    result = number();
    if (peek() == "**") refuse("put parentheses around a negative base or around the power");
  } else if (accept("-") || accept("+") || accept("~")) {
    result = finish(Kind::Unary, begin, symbol, listOf(unary()));
  } else {
    result = postfix();
    if (accept("**")) result = finish(Kind::Binary, begin, "**", listOf(std::move(result), unary()));
  }
  --depth_;
  return result;
}

Expr Reader::postfix() {
  const size_t begin = position();
  Expr value = primary();
  while (true) {
    if (accept(".")) {
      const std::string name = identifier();
      value = finish(Kind::Attribute, begin, name, listOf(std::move(value)));
    } else if (accept("(")) {
      std::vector<Expr> operands = listOf(std::move(value));
      bracketed(")", [&] { operands.push_back(argument()); });
      value = finish(Kind::Call, begin, {}, std::move(operands));
    } else if (accept("[")) {
      const size_t indexBegin = position();
      std::vector<Expr> items;
      bracketed("]", [&] { items.push_back(subscriptItem()); });
      Expr index =
          items.size() == 1 ? std::move(items[0]) : finish(Kind::Sequence, indexBegin, {}, std::move(items));
      value = finish(Kind::Subscript, begin, {}, listOf(std::move(value), std::move(index)));
    } else {
      return value;
    }
  }
}

// Also reads a dict's `key: value`.
Expr Reader::subscriptItem() {
  const size_t begin = position();
  if (peek() != ":") {
    Expr value = expression();
    if (peek() != ":") return value;
  }
  while (accept(":")) {
    if (peek() != ":" && peek() != "," && peek() != "]") expression();
  }
  return finish(Kind::Other, begin, {}, {});
}

Expr Reader::primary() {
  const size_t begin = position();
  const std::string_view token = peek();
  std::vector<Expr> items;
  if (token == "\"" || token == "'") return string();
  if (!token.empty() && isDigit(token[0])) return number();
  if (accept("(")) return parenthesized(begin);
  if (accept("[")) {
    bracketed("]", [&] { items.push_back(expression()); });
    return finish(Kind::Sequence, begin, {}, std::move(items));
  }
  if (accept("{")) {
    bracketed("}", [&] { subscriptItem(); });
    return finish(Kind::Other, begin, {}, {});
  }
  if (!isIdentifier(token) && token != "...") refuseExpecting("an expression");
  position_ += token.size();
  return finish(Kind::Name, begin, token, {});
}

Expr Reader::parenthesized(size_t begin) {
  std::vector<Expr> items;
  bool hasComma = false;
  bracketed(")", [&] {
    items.push_back(expression());
    hasComma = hasComma || peek() == ",";
  });
  if (items.size() == 1 && !hasComma) return std::move(items[0]);
  return finish(Kind::Sequence, begin, {}, std::move(items));
}

Expr Reader::number() {
  const size_t begin = position();
  const char* first = source_.data() + begin;
  const char* last = source_.data() + source_.size();
  int64_t integer = 0;
  double real = 0;
  const std::from_chars_result asInteger = std::from_chars(first, last, integer);
  const std::from_chars_result asReal = std::from_chars(first, last, real);
  const bool isInteger = asInteger.ptr == asReal.ptr;
  if ((isInteger ? asInteger.ec : asReal.ec) != std::errc()) refuse("the number does not fit in 64 bits");
  position_ += static_cast<size_t>(asReal.ptr - first);
  if (source_.substr(position_).starts_with('j')) {
    ++position_;
    return finish(Kind::Other, begin, {}, {});
  }
  Expr value = finish(isInteger ? Kind::Int : Kind::Float, begin, {}, {});
  value.integer = integer;
  value.real = real;
  return value;
}

Expr Reader::string() {
  const size_t begin = position();
  const char quote = source_[position_++];
  const auto next = [&] {
    if (position_ == source_.size() || source_[position_] == '\n')
      throw SyntaxError(begin, "the string is not closed");
    return source_[position_++];
  };
  std::string text;
  for (char c = next(); c != quote; c = next()) {
    if (c != '\\') {
      text += c;
    } else if (const char escape = next(); escape == 'x') {
      const std::array<char, 2> digits = {next(), next()};
      unsigned code = 0;
      if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end()) {
        throw SyntaxError(position_ - 2, "expected two hexadecimal digits");
      }
      text += static_cast<char>(code);
    } else if (const size_t index = std::string_view("nrt\\'\"").find(escape);
               index != std::string_view::npos) {
      text += "\n\r\t\\'\""[index];
    } else {
      throw SyntaxError(position_ - 2, "this escape is not supported");
    }
  }
  return finish(Kind::String, begin, text, {});
}

Expr parseExpression(std::string_view source) {
  Reader reader(source);
  Expr expr = reader.expression();
  if (reader.position() != source.size()) reader.refuse("expected the end of the expression");
  return expr;
}

bool isDottedName(std::string_view text) {
  for (size_t dot = text.find('.'); dot != std::string_view::npos; dot = text.find('.')) {
    if (!isIdentifier(text.substr(0, dot))) return false;
    text.remove_prefix(dot + 1);
  }
  return isIdentifier(text);
}

std::string quote(std::string_view text) {
  std::string literal = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool isNoBreakSpace =
        text.substr(i).starts_with(kNoBreakSpace) || text.substr(0, i + 1).ends_with(kNoBreakSpace);
    if (byte == '"' || byte == '\\') literal += '\\';
    if (byte < ' ' || isNoBreakSpace) {
      literal += fmt::format("\\x{:02x}", byte);
    } else {
      literal += text[i];
    }
  }
  return literal + '"';
}

}  // namespace ingot::python
