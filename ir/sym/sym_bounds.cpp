// What can be proven about the values of a Sym, and the operations that such proofs simplify.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "ir/support/error.h"
#include "ir/sym/sym_internal.h"

namespace ingot {
namespace {

__extension__ using Wide = __int128;
using Kind = Atom::Kind;

/// Limits the case splits of one proof.
constexpr int kProofDepth = 4;

bool isInfinite(int64_t value) { return value >= kUnbounded || value <= -kUnbounded; }
int64_t saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, -kUnbounded, kUnbounded));
}

Range add(Range a, Range b) {
  const bool noMin = a.min <= -kUnbounded || b.min <= -kUnbounded;
  const bool noMax = a.max == kUnbounded || b.max == kUnbounded;
  return {.min = noMin ? -kUnbounded : saturate(Wide{a.min} + b.min),
          .max = noMax ? kUnbounded : saturate(Wide{a.max} + b.max)};
}

Range multiply(Range a, Range b) {
  const auto [low, high] = std::minmax({saturate(Wide{a.min} * b.min), saturate(Wide{a.min} * b.max),
                                        saturate(Wide{a.max} * b.min), saturate(Wide{a.max} * b.max)});
  return {.min = low, .max = high};
}

int64_t divideBound(int64_t bound, int64_t divisor) {
  return isInfinite(bound) ? bound : detail::floorDivide(bound, divisor);
}

Range termwiseBounds(const Sym& value) {
  Range total{.min = value.constantTerm(), .max = value.constantTerm()};
  for (const Term& term : value.terms()) {
    Range range{.min = term.coefficient, .max = term.coefficient};
    for (const auto& factor : term.factors) range = multiply(range, factor->range);
    total = add(total, range);
  }
  return total;
}

/// Rewrites one `m * b * (a // b)` as `m * (a - r)` with a new index `r` below `b`, where `a` then cancels.
/// This is how the bounds of a remainder are found.
std::optional<Sym> exposeRemainder(const Sym& value) {
  if (value.terms().size() < 2) return std::nullopt;
  for (const Term& term : value.terms()) {
    for (const auto& factor : term.factors) {
      if (factor->kind != Kind::FloorDiv || bounds(factor->b).min < 0) continue;
      const Sym whole = Sym::sum({term});
      const auto multiple = exactDiv(whole, factor->b * Sym::of(factor));
      if (!multiple) continue;
      const Sym rest = value - whole + *multiple * factor->a;
      if (rest.terms().size() + 1 >= value.terms().size()) continue;
      return rest - *multiple * Sym::index(fmt::format("%{:x}", factor->hash), factor->b);
    }
  }
  return std::nullopt;
}

bool hasIndex(const Sym& value) {
  return detail::anyLeaf(value, [](const Atom& atom) { return atom.kind == Kind::Index; });
}

/// A bound of `value` in terms of size symbols alone.
std::optional<Sym> indexFreeBound(const Sym& value, bool upper) {
  if (!hasIndex(value)) return value;
  if (const auto exposed = exposeRemainder(value)) return indexFreeBound(*exposed, upper);
  Sym total = value.constantTerm();
  for (const Term& term : value.terms()) {
    const bool largest = upper == (term.coefficient > 0);
    Sym part = term.coefficient;
    for (const auto& factor : term.factors) {
      if (term.factors.size() > 1 && factor->range.min < 0) return std::nullopt;
      if (factor->kind == Kind::Index) {
        part *= largest ? factor->a - 1 : 0;
      } else if (!hasIndex(Sym::of(factor))) {
        part *= Sym::of(factor);
      } else {
        if (factor->kind != Kind::FloorDiv || hasIndex(factor->b) || bounds(factor->b).min < 0)
          return std::nullopt;
        const auto numerator = indexFreeBound(factor->a, largest);
        if (!numerator) return std::nullopt;
        part *= floorDiv(*numerator, factor->b);
      }
    }
    total += part;
  }
  return total;
}

/// Counts each symbol from its minimum, after which `s0 * s1 - s0` has no negative term.
Sym shiftedToZero(const Sym& value) {
  return detail::mapAtoms(value, [](const Atom& atom) -> std::optional<Sym> {
    if (atom.range.min <= 0) return std::nullopt;
    const Range range = add(atom.range, {.min = -atom.range.min, .max = -atom.range.min});
    return Sym::symbol(fmt::format("%{:x}", atom.hash), range) + atom.range.min;
  });
}

bool provenNonNegative(const Sym& value, int depth);

bool provenByCases(const Sym& value, const Term& term, const Atom& atom, int depth) {
  const auto holdsWith = [&](const Sym& replacement) {
    const auto replace = [&](const Atom& other) {
      return detail::sameAtom(other, atom) ? std::optional(replacement) : std::nullopt;
    };
    return provenNonNegative(detail::mapAtoms(value, replace), depth - 1);
  };
  const Sym rest = value - Sym::sum({term});
  const bool alone = term.factors.size() == 1 && std::ranges::none_of(rest.terms(), [&](const Term& other) {
                       return std::ranges::any_of(other.factors, [&](const auto& factor) {
                         return detail::sameAtom(*factor, atom);
                       });
                     });
  if (atom.kind == Kind::FloorDiv) {
    if (!alone || !atom.b.isConstant()) return false;
    // b * (a // b) lies in [a - b + 1, a], and an integer above -1 is not negative.
    const Sym worst = term.coefficient > 0 ? atom.a - atom.b + 1 : atom.a;
    return provenNonNegative(rest * atom.b + worst * term.coefficient + atom.b - 1, depth - 1);
  }
  const bool eitherSuffices = alone && (atom.kind == Kind::Max) == (term.coefficient > 0);
  return eitherSuffices ? holdsWith(atom.a) || holdsWith(atom.b) : holdsWith(atom.a) && holdsWith(atom.b);
}

bool provenNonNegative(const Sym& value, int depth) {
  const Range range = bounds(value);
  if (range.min >= 0) return true;
  if (range.max < 0 || depth == 0) return false;
  if (hasIndex(value)) {
    const auto lowest = indexFreeBound(value, false);
    return lowest && provenNonNegative(*lowest, depth);
  }
  if (termwiseBounds(shiftedToZero(value)).min >= 0) return true;
  if (const auto exposed = exposeRemainder(value)) {
    if (provenNonNegative(*exposed, depth - 1)) return true;
  }
  for (const Term& term : value.terms()) {
    for (const auto& factor : term.factors) {
      const bool splits =
          factor->kind == Kind::Min || factor->kind == Kind::Max || factor->kind == Kind::FloorDiv;
      if (splits && provenByCases(value, term, *factor, depth)) return true;
    }
  }
  return false;
}

}  // namespace

Range detail::compoundRange(const Atom& atom) {
  const Range a = bounds(atom.a);
  const Range b = bounds(atom.b);
  switch (atom.kind) {
    case Kind::Min: return {.min = std::min(a.min, b.min), .max = std::min(a.max, b.max)};
    case Kind::Max: return {.min = std::max(a.min, b.min), .max = std::max(a.max, b.max)};
    case Kind::FloorDiv: {
      if (b.min < 0) return {};
      // A divisor of zero is an error, so it gives no value.
      const int64_t smallest = std::max<int64_t>(b.min, 1);
      const int64_t largest = std::max(b.max, smallest);
      return {.min = divideBound(a.min, a.min < 0 ? smallest : largest),
              .max = divideBound(a.max, a.max < 0 ? largest : smallest)};
    }
    default: return {.min = 0, .max = 1};
  }
}

Range bounds(const Sym& value) {
  const Range plain = termwiseBounds(value);
  const auto exposed = exposeRemainder(value);
  if (!exposed) return plain;
  const Range other = bounds(*exposed);
  return {.min = std::max(plain.min, other.min), .max = std::min(plain.max, other.max)};
}

bool provenLessEqual(const Sym& a, const Sym& b) {
  if (a.isConstant() && b.isConstant()) return a.constantTerm() <= b.constantTerm();
  const Range left = bounds(a);
  const Range right = bounds(b);
  if (left.max <= right.min) return true;
  // Slices use the extreme integers for "no limit", and subtracting those would overflow.
  if (left.min > right.max || isInfinite(a.constantTerm()) || isInfinite(b.constantTerm())) return false;
  return provenNonNegative(b - a, kProofDepth);
}

Sym min(const Sym& a, const Sym& b) {
  if (provenLessEqual(a, b)) return a;
  return provenLessEqual(b, a) ? b : detail::compound(Kind::Min, a, b);
}

Sym max(const Sym& a, const Sym& b) {
  if (provenLessEqual(b, a)) return a;
  if (provenLessEqual(a, b)) return b;
  for (const auto& [outer, limit] : {std::pair(a, b), std::pair(b, a)}) {
    // Each slice of a slice would otherwise add a level: `max(max(s - 2, 0) - 2, 0)` is `max(s - 4, 0)`.
    if (!limit.isConstant() || isInfinite(outer.constantTerm())) continue;
    const Sym bare = outer - outer.constantTerm();
    const Atom* inner = bare.asAtom();
    if (inner == nullptr || inner->kind != Kind::Max) continue;
    if (inner->a.isConstant())
      return max(inner->b + outer.constantTerm(), max(inner->a + outer.constantTerm(), limit));
    if (inner->b.isConstant())
      return max(inner->a + outer.constantTerm(), max(inner->b + outer.constantTerm(), limit));
  }
  return detail::compound(Kind::Max, a, b);
}

Sym isLessEqual(const Sym& a, const Sym& b) {
  if (provenLessEqual(a, b)) return 1;
  if (a.isConstant() && b.isConstant()) return 0;
  const Sym difference = b - a;
  return provenLessEqual(difference, -1) ? 0 : detail::compound(Kind::NonNegative, difference);
}

Sym isEqual(const Sym& a, const Sym& b) {
  if (detail::sameFormula(a, b)) return 1;
  if (a.isConstant() && b.isConstant()) return 0;
  const Sym difference = a - b;
  if (provenLessEqual(1, difference) || provenLessEqual(difference, -1)) return 0;
  if (provenLessEqual(0, difference) && provenLessEqual(difference, 0)) return 1;
  return detail::compound(Kind::Zero, difference.terms().front().coefficient < 0 ? -difference : difference);
}

}  // namespace ingot
