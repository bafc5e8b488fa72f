// The canonical polynomial form. Reasoning about ranges is in sym_bounds.cpp and division in
// sym_division.cpp.
#include "ir/sym/sym.h"

#include <algorithm>
#include <compare>

#include "ir/support/error.h"
#include "ir/sym/authorship.h"
#include "ir/sym/sym_internal.h"

namespace ingot {
namespace {

using Factors = std::vector<std::shared_ptr<const Atom>>;

int64_t checkedAdd(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail("the size {} + {} overflows 64 bits", a, b);
  return result;
}

int64_t checkedMultiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("the size {} * {} overflows 64 bits", a, b);
  return result;
}

std::strong_ordering compare(const Sym& a, const Sym& b);

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (const int order = a.name.compare(b.name); order != 0) return order <=> 0;
  if (a.hash != b.hash) return a.hash <=> b.hash;
  if (const auto order = compare(a.a, b.a); std::is_neq(order)) return order;
  return compare(a.b, b.b);
}

/// Higher degrees come first, which makes this a monomial order that polynomial division can use.
std::strong_ordering compare(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (const auto order = compare(*a[i], *b[i]); std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

std::strong_ordering compare(const Sym& a, const Sym& b) {
  if (a.constantTerm() != b.constantTerm()) return a.constantTerm() <=> b.constantTerm();
  const auto left = a.terms();
  const auto right = b.terms();
  if (left.size() != right.size()) return left.size() <=> right.size();
  if (left.data() == right.data()) return std::strong_ordering::equal;
  for (size_t i = 0; i < left.size(); ++i) {
    if (left[i].coefficient != right[i].coefficient) return left[i].coefficient <=> right[i].coefficient;
    if (const auto order = compare(left[i].factors, right[i].factors); std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

Sym fromAtom(Atom atom) {
  auto hash = static_cast<uint64_t>(atom.kind);
  for (const char letter : atom.name) hash = combineHash(hash, static_cast<unsigned char>(letter));
  atom.hash = combineHash(combineHash(hash, atom.a.hash()), atom.b.hash());
  return Sym::of(std::make_shared<const Atom>(std::move(atom)));
}

std::string operand(const Sym& value) {
  const bool bare = value.asAtom() != nullptr || (value.isConstant() && value.constantTerm() >= 0);
  return bare ? value.str() : "(" + value.str() + ")";
}

std::string atomText(const Atom& atom) {
  const int64_t constant = atom.a.constantTerm();
  switch (atom.kind) {
    case Atom::Kind::Symbol:
    case Atom::Kind::Index: return atom.name;
    case Atom::Kind::FloorDiv: return fmt::format("({} // {})", operand(atom.a), operand(atom.b));
    case Atom::Kind::Min: return fmt::format("min({}, {})", atom.a.str(), atom.b.str());
    case Atom::Kind::Max: return fmt::format("max({}, {})", atom.a.str(), atom.b.str());
    case Atom::Kind::NonNegative:
      return fmt::format("({} >= {})", (atom.a - constant).str(), (-Sym(constant)).str());
    case Atom::Kind::Zero:
      return fmt::format("({} == {})", (atom.a - constant).str(), (-Sym(constant)).str());
  }
  bug("unknown atom");
}

void appendSigned(std::string& text, int64_t coefficient, const std::string& factors) {
  if (text.empty()) {
    text = coefficient < 0 ? "-" : "";
  } else {
    text += coefficient < 0 ? " - " : " + ";
  }
  const uint64_t magnitude = coefficient < 0 ? -static_cast<uint64_t>(coefficient) : coefficient;
  if (factors.empty() || magnitude != 1) text += std::to_string(magnitude) + (factors.empty() ? "" : "*");
  text += factors;
}

std::optional<Sym> substituteAtom(const Atom& atom, const LeafMap& replacement) {
  if (atom.isLeaf()) return replacement(atom);
  const Sym a = substitute(atom.a, replacement);
  const Sym b = substitute(atom.b, replacement);
  if (detail::sameFormula(a, atom.a) && detail::sameFormula(b, atom.b)) return std::nullopt;
  switch (atom.kind) {
    case Atom::Kind::FloorDiv: return floorDiv(a, b);
    case Atom::Kind::Min: return min(a, b);
    case Atom::Kind::Max: return max(a, b);
    case Atom::Kind::NonNegative: return isLessEqual(0, a);
    default: return isEqual(a, 0);
  }
}

}  // namespace

bool detail::sameAtom(const Atom& a, const Atom& b) { return std::is_eq(compare(a, b)); }

bool detail::sameFormula(const Sym& a, const Sym& b) { return std::is_eq(compare(a, b)); }

Sym detail::compound(Atom::Kind kind, Sym a, Sym b) {
  if ((kind == Atom::Kind::Min || kind == Atom::Kind::Max) && std::is_gt(compare(a, b))) std::swap(a, b);
  Atom atom{.kind = kind, .a = std::move(a), .b = std::move(b)};
  atom.range = compoundRange(atom);
  return fromAtom(std::move(atom));
}

Sym detail::mapAtoms(const Sym& value, const std::function<std::optional<Sym>(const Atom&)>& replacement) {
  std::vector<Term> terms;
  int64_t constant = value.constantTerm();
  bool changed = false;
  for (const Term& term : value.terms()) {
    Term kept{.coefficient = term.coefficient};
    std::optional<Sym> replaced;
    for (const auto& factor : term.factors) {
      if (auto image = replacement(*factor)) {
        replaced = replaced ? *replaced * *image : *image;
      } else {
        kept.factors.push_back(factor);
      }
    }
    if (!replaced) {
      terms.push_back(std::move(kept));
      continue;
    }
    changed = true;
    const Sym part = *replaced * Sym::sum({std::move(kept)});
    terms.insert(terms.end(), part.terms().begin(), part.terms().end());
    constant = checkedAdd(constant, part.constantTerm());
  }
  return changed ? Sym::sum(std::move(terms), constant) : value;
}

Sym Sym::symbol(std::string name, Range range) {
  return fromAtom({.kind = Atom::Kind::Symbol, .name = std::move(name), .range = range});
}

Sym Sym::index(std::string name, const Sym& extent) {
  const int64_t limit = bounds(extent).max;
  const Range range{.min = 0, .max = limit == kUnbounded ? kUnbounded : std::max<int64_t>(limit - 1, 0)};
  return fromAtom({.kind = Atom::Kind::Index, .name = std::move(name), .range = range, .a = extent});
}

Sym Sym::of(std::shared_ptr<const Atom> atom) { return sum({Term{.factors = {std::move(atom)}}}); }

Sym Sym::sum(std::vector<Term> terms, int64_t constant) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, [](const auto& a, const auto& b) { return std::is_lt(compare(*a, *b)); });
  }
  std::ranges::sort(terms,
                    [](const Term& a, const Term& b) { return std::is_lt(compare(a.factors, b.factors)); });
  std::vector<Term> merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checkedAdd(constant, term.coefficient);
    } else if (!merged.empty() && std::is_eq(compare(merged.back().factors, term.factors))) {
      merged.back().coefficient = checkedAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Sym result(constant);
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

int64_t Sym::value() const {
  if (!isConstant()) fail("expected a fixed number, but {} depends on a dynamic size", str());
  return constant_;
}

std::span<const Term> Sym::terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }

const Atom* Sym::asAtom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

const Sym& Sym::extent() const {
  const Atom* atom = asAtom();
  INGOT_ASSERT(atom != nullptr && atom->kind == Atom::Kind::Index);
  return atom->a;
}

std::string Sym::str() const {
  std::string text;
  for (const Term& term : terms()) {
    std::string factors;
    for (const auto& factor : term.factors) factors += (factors.empty() ? "" : "*") + atomText(*factor);
    appendSigned(text, term.coefficient, factors);
  }
  if (constant_ != 0 || text.empty()) appendSigned(text, constant_, "");
  return text;
}

uint64_t Sym::hash() const {
  auto hash = static_cast<uint64_t>(constant_);
  for (const Term& term : terms()) {
    hash = combineHash(hash, term.coefficient);
    for (const auto& factor : term.factors) hash = combineHash(hash, factor->hash);
  }
  return hash;
}

bool Sym::operator==(const Sym& other) const {
  if (isConstant() && other.isConstant()) return constant_ == other.constant_;
  return detail::sameFormula(*this, other) || equalDespiteFormulas(*this, other);
}

Sym operator+(const Sym& a, const Sym& b) {
  const int64_t constant = checkedAdd(a.constantTerm(), b.constantTerm());
  if (a.isConstant() && b.isConstant()) return constant;
  if (detail::is(a, 0)) return b;
  if (detail::is(b, 0)) return a;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Sym::sum(std::move(terms), constant);
}

Sym operator-(const Sym& a) { return a * -1; }
Sym operator-(const Sym& a, const Sym& b) { return a + -b; }

Sym operator*(const Sym& a, const Sym& b) {
  const int64_t constant = checkedMultiply(a.constantTerm(), b.constantTerm());
  if ((a.isConstant() && b.isConstant()) || detail::is(a, 0) || detail::is(b, 0)) return constant;
  if (detail::is(a, 1)) return b;
  if (detail::is(b, 1)) return a;
  // A product of sums doubles with each factor, so the sizes of one tensor could otherwise fill the memory.
  constexpr size_t kMaxTerms = 1 << 14;
  if (a.terms().size() * b.terms().size() > kMaxTerms)
    fail("a product of sizes has more terms than the limit of {}", kMaxTerms);
  std::vector<Term> terms;
  const auto addScaled = [&](const Sym& value, int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : value.terms())
      terms.push_back({checkedMultiply(term.coefficient, scale), term.factors});
  };
  addScaled(a, b.constantTerm());
  addScaled(b, a.constantTerm());
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      Term term{checkedMultiply(left.coefficient, right.coefficient), left.factors};
      term.factors.insert(term.factors.end(), right.factors.begin(), right.factors.end());
      terms.push_back(std::move(term));
    }
  }
  return Sym::sum(std::move(terms), constant);
}

Sym product(std::span<const Sym> factors) {
  Sym result = 1;
  for (const Sym& factor : factors) result *= factor;
  return result;
}

Sym substitute(const Sym& value, const LeafMap& replacement) {
  if (value.isConstant()) return value;
  return detail::mapAtoms(value, [&](const Atom& atom) { return substituteAtom(atom, replacement); });
}

void forEachLeaf(const Sym& value, const std::function<void(const Sym& leaf)>& visit) {
  for (const Term& term : value.terms()) {
    for (const auto& factor : term.factors) {
      if (factor->isLeaf()) {
        visit(Sym::of(factor));
      } else {
        forEachLeaf(factor->a, visit);
        forEachLeaf(factor->b, visit);
      }
    }
  }
}

bool detail::anyLeaf(const Sym& value, const std::function<bool(const Atom&)>& test) {
  for (const Term& term : value.terms()) {
    for (const auto& factor : term.factors) {
      if (factor->isLeaf() ? test(*factor) : anyLeaf(factor->a, test) || anyLeaf(factor->b, test))
        return true;
    }
  }
  return false;
}

bool dependsOn(const Sym& value, const Sym& leaf) {
  const Atom* wanted = leaf.asAtom();
  INGOT_ASSERT(wanted != nullptr);
  return detail::anyLeaf(value, [&](const Atom& atom) { return detail::sameAtom(atom, *wanted); });
}

std::optional<Sym> coefficientOf(const Sym& value, const Sym& leaf) {
  std::vector<Term> terms;
  for (const Term& term : value.terms()) {
    Term rest{.coefficient = term.coefficient};
    for (const auto& factor : term.factors) {
      if (detail::sameAtom(*factor, *leaf.asAtom())) continue;
      if (!factor->isLeaf() && (dependsOn(factor->a, leaf) || dependsOn(factor->b, leaf)))
        return std::nullopt;
      rest.factors.push_back(factor);
    }
    const size_t degree = term.factors.size() - rest.factors.size();
    if (degree > 1) return std::nullopt;
    if (degree == 1) terms.push_back(std::move(rest));
  }
  return Sym::sum(std::move(terms));
}

std::string toString(std::span<const Sym> sizes) {
  std::string text = "[";
  for (const Sym& size : sizes) text += (text.size() > 1 ? ", " : "") + size.str();
  return text + "]";
}

}  // namespace ingot
