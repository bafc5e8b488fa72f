// Division of Syms. Its rules undo the index arithmetic of reshapes and of loop tiling.
#include <algorithm>
#include <numeric>
#include <set>

#include "ir/support/error.h"
#include "ir/sym/sym_internal.h"

namespace ingot {
namespace {

/// `quotient * divisor + remainder` is the dividend, for no particular range of the remainder.
struct Division {
  Sym quotient;
  Sym remainder;
};

Division splitMultiples(const Sym& value, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const Term& term : value.terms()) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
    }
  }
  const int64_t constant = value.constantTerm();
  const int64_t left = constant % divisor;
  return {.quotient = Sym::sum(std::move(whole), detail::floorDivide(constant, divisor)),
          .remainder = Sym::sum(std::move(rest), left < 0 ? left + divisor : left)};
}

std::optional<Term> divideTerm(Term term, const Term& divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient = floorDiv(term.coefficient, divisor.coefficient).value();
  for (const auto& wanted : divisor.factors) {
    const auto found = std::ranges::find_if(
        term.factors, [&](const auto& factor) { return detail::sameAtom(*factor, *wanted); });
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Division longDivision(const Sym& value, const Sym& divisor) {
  Division result{.remainder = value};
  while (true) {
    std::optional<Term> next;
    for (const Term& term : result.remainder.terms()) {
      next = divideTerm(term, divisor.terms().front());
      if (next) break;
    }
    if (!next) return result;
    const Sym part = Sym::sum({*next});
    result.quotient += part;
    result.remainder += -part * divisor;
  }
}

/// The quotient, where it can be written without a new division.
std::optional<Sym> plainQuotient(const Sym& value, int64_t divisor) {
  const auto [quotient, remainder] = splitMultiples(value, divisor);
  const Range range = bounds(remainder);
  if (range.min <= -kUnbounded || range.max == kUnbounded) return std::nullopt;
  const int64_t low = detail::floorDivide(range.min, divisor);
  if (low != detail::floorDivide(range.max, divisor)) return std::nullopt;
  return quotient + low;
}

/// `(x // c + k) // d` is `(x + c * k) // (c * d)`.
Sym divideOnce(const Sym& value, const Sym& divisor) {
  const Sym variable = value - value.constantTerm();
  const Atom* inner = variable.asAtom();
  if (inner != nullptr && inner->kind == Atom::Kind::FloorDiv && bounds(inner->b).min >= 0) {
    return floorDiv(inner->a + inner->b * value.constantTerm(), inner->b * divisor);
  }
  return detail::compound(Atom::Kind::FloorDiv, value, divisor);
}

Sym divideByPositive(const Sym& value, int64_t divisor) {
  if (auto plain = plainQuotient(value, divisor)) return *plain;
  const auto [quotient, remainder] = splitMultiples(value, divisor);
  std::set<int64_t, std::greater<>> commonFactors;
  for (const Term& term : remainder.terms())
    commonFactors.insert(std::gcd(term.coefficient % divisor, divisor));
  commonFactors.erase(1);
  for (const int64_t factor : commonFactors) {
    if (auto reduced = plainQuotient(remainder, factor))
      return quotient + floorDiv(*reduced, divisor / factor);
  }
  return quotient + divideOnce(remainder, divisor);
}

Sym divideBySymbolic(const Sym& value, const Sym& divisor) {
  const auto [quotient, remainder] = longDivision(value, divisor);
  if (detail::is(remainder, 0)) return quotient;
  if (bounds(divisor).min < 0) return detail::compound(Atom::Kind::FloorDiv, value, divisor);
  if (detail::is(remainder, -1)) return quotient - 1;
  if (provenLessEqual(0, remainder) && provenLess(remainder, divisor)) return quotient;
  int64_t content = divisor.constantTerm();
  for (const Term& term : divisor.terms()) content = std::gcd(content, term.coefficient);
  if (content > 1) {
    if (auto reduced = plainQuotient(remainder, content)) {
      return quotient + floorDiv(*reduced, floorDiv(divisor, content));
    }
  }
  const bool shorter = remainder.terms().size() <= value.terms().size();
  return shorter ? quotient + divideOnce(remainder, divisor) : divideOnce(value, divisor);
}

}  // namespace

Sym floorDiv(const Sym& a, const Sym& b) {
  if (!b.isConstant()) return divideBySymbolic(a, b);
  const int64_t divisor = b.constantTerm();
  if (divisor == 0) fail("the size {} is divided by zero", a.str());
  if (divisor == 1) return a;
  if (divisor < 0) return floorDiv(-a, -b);
  return a.isConstant() ? detail::floorDivide(a.constantTerm(), divisor) : divideByPositive(a, divisor);
}

Sym mod(const Sym& a, const Sym& b) { return a - b * floorDiv(a, b); }

Sym ceilDiv(const Sym& a, const Sym& b) { return floorDiv(a - 1, b) + 1; }

std::optional<Sym> exactDiv(const Sym& a, const Sym& b) {
  if (detail::is(b, 0)) return std::nullopt;
  if (b.isConstant() && b.constantTerm() < 0) return exactDiv(-a, -b);
  const Division division = b.isConstant() ? splitMultiples(a, b.constantTerm()) : longDivision(a, b);
  return detail::is(division.remainder, 0) ? std::optional(division.quotient) : std::nullopt;
}

}  // namespace ingot
