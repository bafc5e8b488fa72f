// Python expressions as data. Graph text, SymPy sizes and PyTorch's guards are all written in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/support/error.h"
#include "ir/support/identifier.h"

namespace ingot::python {

/// A refusal that points into the source.
class SyntaxError : public Error {
 public:
  SyntaxError(size_t offset, const std::string& message) : Error(message), offset_(offset) {}
  size_t offset() const { return offset_; }

 private:
  size_t offset_;
};

struct Expr {
  enum class Kind : uint8_t {
    Name,         ///< `text`, including None, True, False and "..."
    Int,          ///< `integer`
    Float,        ///< `real`
    String,       ///< `text`
    Sequence,     ///< a list or tuple of the operands
    Attribute,    ///< operands[0].text
    Call,         ///< operands[0](operands[1...])
    Keyword,      ///< text=operands[0], among a call's arguments
    Subscript,    ///< operands[0][operands[1]]
    Unary,        ///< text operands[0]
    Binary,       ///< operands[0] text operands[1]
    Conditional,  ///< operands[0] if operands[1] else operands[2]
    Other,        ///< a dict, a slice or an imaginary number
  };
  Kind kind = Kind::Name;
  std::string text;
  int64_t integer = 0;
  double real = 0;
  std::vector<Expr> operands;
  /// The range of the source that this was read from.
  size_t begin = 0;
  size_t end = 0;
  int height = 1;

  bool isName(std::string_view name) const { return kind == Kind::Name && text == name; }
  /// "torch.ops.aten" for a chain of attributes on a name, and otherwise empty.
  std::string dottedName() const;
  /// The dotted name that a Call calls, and otherwise empty.
  std::string callee() const;
  /// These throw SyntaxError for another kind.
  const std::string& toString() const;
  int64_t toInt() const;
  [[noreturn]] void refuse(const std::string& message) const { throw SyntaxError(begin, message); }
};

/// Reads from a position in `source` up to the end of a logical line. Failures throw SyntaxError.
class Reader {
 public:
  static constexpr int kMaxHeight = 256;
  static constexpr int kMaxParts = 1 << 20;

  explicit Reader(std::string_view source, size_t position = 0) : source_(source), position_(position) {}

  Expr expression();
  /// An expression, or `name=expression`.
  Expr argument();
  std::string identifier();
  /// A quote must come next.
  Expr string();
  /// Takes the word or punctuation if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// Reads `item, item` up to and including `close`, across lines. The opening bracket is already taken.
  template <typename ReadItem>
  void bracketed(std::string_view close, const ReadItem& readItem) {
    ++brackets_;
    while (!accept(close)) {
      readItem();
      if (accept(",")) continue;
      expect(close);
      break;
    }
    --brackets_;
  }

  /// Whether only a comment is left of the line.
  bool atEnd();
  void expectEnd();
  /// Where the next token starts.
  size_t position();
  [[noreturn]] void refuse(const std::string& message) { throw SyntaxError(position(), message); }

 private:
  std::string_view peek();
  [[noreturn]] void refuseExpecting(std::string_view wanted);
  Expr binary(int lowestPrecedence);
  Expr unary();
  Expr postfix();
  Expr primary();
  Expr parenthesized(size_t begin);
  Expr subscriptItem();
  Expr number();
  Expr finish(Expr::Kind kind, size_t begin, std::string_view text, std::vector<Expr> operands) const;

  std::string_view source_;
  size_t position_;
  int brackets_ = 0;
  int depth_ = 0;
  int parts_ = 0;
};

/// `source` must be one expression and nothing else.
Expr parseExpression(std::string_view source);

/// Identifiers joined by dots.
bool isDottedName(std::string_view text);
/// In UTF-8.
inline constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
/// A string literal, with control characters and no-break spaces escaped byte by byte.
std::string quote(std::string_view text);

}  // namespace ingot::python
