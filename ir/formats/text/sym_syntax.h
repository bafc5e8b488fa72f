// Reading symbolic sizes, whether Ingot, SymPy's `str` and `srepr` or PyTorch's guard printer wrote them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "ir/formats/text/python_syntax.h"
#include "ir/graph/symbols.h"

namespace ingot {

/// An expression that is valid Python, but has no exact equivalent as a Sym.
class NotUnderstood : public python::SyntaxError {
 public:
  using SyntaxError::SyntaxError;
};

/// Gives the value of a name, a subscript or a call that is not arithmetic, or nothing if it has none.
using SymResolver = std::function<std::optional<Sym>(const python::Expr&)>;

/// An integer or a condition. Throws NotUnderstood.
Sym evaluateSym(const python::Expr& expr, const SymResolver& resolve);

/// `trunc(0.7 * size)` has no formula, since the product is rounded. It becomes a symbol that is the same in
/// every spelling, so that guards can speak of the size that an operator computes. Nothing for any other
/// expression.
std::optional<Sym> scaledSize(const python::Expr& expr, const SymResolver& resolve);

/// The symbols of one file.
class SymbolTable {
 public:
  /// Throws Error if the range is empty or the name is already in use.
  void declare(const std::string& name, Range range);
  /// Undeclared symbols are at least 1, except PyTorch's data-dependent ones (u0, u1), which have no bounds.
  Sym symbol(const std::string& name);
  /// A SymResolver for `s0` and `Symbol('s0', ...)`.
  SymResolver resolver();

  Sym exact(const python::Expr& expr) { return evaluateSym(expr, resolver()); }
  /// A recorded size. One that is not understood becomes a symbol of its own, so that the graph still prints.
  /// `source` is the text that `expr` was read from.
  Sym size(const python::Expr& expr, std::string_view source);
  /// An Int, a Bool or a Float, or Unknown if not understood.
  Annotation scalar(const python::Expr& expr);

 private:
  std::map<std::string, Sym> symbols_;
  std::map<std::string, Sym> opaque_;
};

}  // namespace ingot
