// Flattens an entry point's symbolic sizes into the table that the runtime evaluates.
#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "compiler/artifact/contents.h"
#include "runtime/format.h"

namespace ingot::artifact {

class Formulas {
 public:
  /// Each symbol is read from the first dimension of `inputs` that it alone decides.
  explicit Formulas(std::span<const Port> inputs);

  /// Equal subexpressions share a record. Throws Error for a symbol that no input decides.
  format::Formula add(const Sym& value);
  /// A symbol for what the caller gives as an input that is a number.
  static Sym valueOf(const Port& number);
  /// Whether the inputs decide all its symbols.
  bool knows(const Sym& value) const;
  /// The size as text for reports, unless that would be too long to read.
  std::string summary(const Sym& value);
  /// Names the dimensions that decide this one. Empty if it is constant, or decides its own symbol.
  std::string origin(size_t input, size_t dimension) const;

  const std::vector<format::Expression>& expressions() const { return expressions_; }

 private:
  using Op = format::Expression::Op;

  /// The dimension is `scale * symbol + shift`.
  struct Source {
    uint32_t input = 0;
    uint32_t dimension = 0;
    int64_t scale = 1;
    int64_t shift = 0;
    /// The input's value takes the place of a dimension.
    bool isNumber = false;
  };

  format::Formula addTerm(const Term& term);
  format::Formula addAtom(const Atom& atom);
  format::Formula addSymbol(const std::string& name);
  format::Formula constant(int64_t value);
  format::Formula apply(Op op, format::Formula a, format::Formula b);
  format::Formula intern(const format::Expression& expression, uint32_t treeSize);

  std::span<const Port> inputs_;
  std::map<std::string, Source> sources_;
  std::vector<format::Expression> expressions_;
  /// How many operations each expression has when written out, up to a limit.
  std::vector<uint32_t> treeSizes_;
  std::map<std::tuple<Op, uint32_t, uint32_t, int64_t>, format::Formula> interned_;
  std::unordered_map<Sym, format::Formula, SymHash> added_;
};

}  // namespace ingot::artifact
