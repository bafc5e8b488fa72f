// Shared by the files that implement Sym.
#pragma once

#include "ir/sym/sym.h"

namespace ingot::detail {

/// An atom with operands, as given: the caller has already tried to simplify it.
Sym compound(Atom::Kind kind, Sym a, Sym b = {});
Range compoundRange(const Atom& atom);
bool sameAtom(const Atom& a, const Atom& b);
/// Arithmetic uses these in place of `==`, which would add guards when a user's code calls it
/// (ir/sym/authorship.h).
bool sameFormula(const Sym& a, const Sym& b);
inline bool is(const Sym& value, int64_t number) {
  return value.isConstant() && value.constantTerm() == number;
}
/// Replaces the factors of `value`'s terms, without looking inside them.
Sym mapAtoms(const Sym& value, const std::function<std::optional<Sym>(const Atom&)>& replacement);
bool anyLeaf(const Sym& value, const std::function<bool(const Atom&)>& test);

constexpr int64_t floorDivide(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace ingot::detail
