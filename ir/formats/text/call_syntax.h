// The right-hand sides of graph text: calls, their arguments, and attribute paths.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/formats/text/sym_syntax.h"

namespace ingot {

std::string printArg(const Arg& arg);

/// `node` is a call or a get_attr.
std::string printValue(const Node& node);

/// Reads expressions of one function. Failures throw python::SyntaxError.
class ValueParser {
 public:
  using Scope = std::unordered_map<std::string, Node*>;

  ValueParser(std::string_view source, const Scope& scope, SymbolTable& symbols)
      : source_(source), scope_(scope), symbols_(symbols) {}

  /// A call or a get_attr, with its kind, target and arguments.
  Node value(const python::Expr& expr) const;
  /// What an Arg cannot hold (a slice, a dict, a complex number) is kept as a string of its source.
  Arg arg(const python::Expr& expr) const;

 private:
  Node call(const python::Expr& expr) const;
  Arg named(const python::Expr& expr) const;
  Arg constructed(const python::Expr& expr) const;
  Arg opaque(const python::Expr& expr) const;

  std::string_view source_;
  const Scope& scope_;
  SymbolTable& symbols_;
};

}  // namespace ingot
