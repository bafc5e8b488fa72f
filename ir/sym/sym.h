// Symbolic integers: tensor sizes, strides and loop indices.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct Atom;
struct Term;

/// Stands for "no upper limit"; its negation for "no lower limit".
inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

/// A closed interval.
struct Range {
  int64_t min = -kUnbounded;
  int64_t max = kUnbounded;
  bool operator==(const Range&) const = default;
};

/// An integer polynomial over atoms, always in canonical form, so `==` compares structure: true means equal
/// for every value of the symbols, and false only means "not proven". A condition is a Sym that is 0 or 1.
/// Arithmetic that overflows 64 bits throws Error.
class Sym {
 public:
  Sym() = default;
  template <std::integral T>
  Sym(T value) : constant_(static_cast<int64_t>(value)) {}  // NOLINT(google-explicit-constructor)

  /// A size that is known only when the program is called. The name alone identifies it.
  static Sym symbol(std::string name, Range range = {.min = 0, .max = kUnbounded});
  /// A loop index in [0, extent).
  static Sym index(std::string name, const Sym& extent);
  /// `terms` may be in any order and repeat products.
  static Sym sum(std::vector<Term> terms, int64_t constant = 0);
  static Sym of(std::shared_ptr<const Atom> atom);

  bool isConstant() const { return terms_ == nullptr; }
  /// Throws Error unless constant.
  int64_t value() const;
  int64_t constantTerm() const { return constant_; }
  std::span<const Term> terms() const;
  /// The atom that this is, or null if it is anything more or less than one atom.
  const Atom* asAtom() const;
  /// The extent of a loop index.
  const Sym& extent() const;

  /// Python syntax: `2*s0 + (s1 // 4)`, `max(1, s0)`, `(s0 >= 3)`.
  std::string str() const;
  uint64_t hash() const;
  bool operator==(const Sym& other) const;

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  /// NonNegative is `a >= 0` and Zero is `a == 0`. A remainder is written as `a - b * (a // b)`, which lets
  /// a reshape and its inverse cancel by plain algebra.
  enum class Kind : uint8_t { Symbol, Index, FloorDiv, Min, Max, NonNegative, Zero };
  Kind kind = Kind::Symbol;
  std::string name;
  Range range;
  /// The operands. An Index keeps its extent in `a`.
  Sym a;
  Sym b;
  uint64_t hash = 0;

  bool isLeaf() const { return kind == Kind::Symbol || kind == Kind::Index; }
};

struct Term {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

using Shape = std::vector<Sym>;

Sym operator+(const Sym& a, const Sym& b);
Sym operator-(const Sym& a, const Sym& b);
Sym operator-(const Sym& a);
Sym operator*(const Sym& a, const Sym& b);
inline Sym& operator+=(Sym& a, const Sym& b) { return a = a + b; }
inline Sym& operator*=(Sym& a, const Sym& b) { return a = a * b; }
/// Python's `//` and `%`.
Sym floorDiv(const Sym& a, const Sym& b);
Sym mod(const Sym& a, const Sym& b);
/// `b` must be positive.
Sym ceilDiv(const Sym& a, const Sym& b);
/// The polynomial `q` with `q * b == a`, if there is one.
std::optional<Sym> exactDiv(const Sym& a, const Sym& b);
Sym min(const Sym& a, const Sym& b);
Sym max(const Sym& a, const Sym& b);
Sym product(std::span<const Sym> factors);

/// Conditions. For "and", "or" and "not" use `min`, `max` and `1 - c`.
Sym isEqual(const Sym& a, const Sym& b);
Sym isLessEqual(const Sym& a, const Sym& b);
inline Sym isLess(const Sym& a, const Sym& b) { return isLessEqual(a + 1, b); }

/// Bounds that hold for all values of the symbols; not always the tightest.
Range bounds(const Sym& value);
bool provenLessEqual(const Sym& a, const Sym& b);
inline bool provenLess(const Sym& a, const Sym& b) { return provenLessEqual(a + 1, b); }

/// Gives a symbol's or index's replacement, or nothing to keep it.
using LeafMap = std::function<std::optional<Sym>(const Atom& leaf)>;
Sym substitute(const Sym& value, const LeafMap& replacement);
/// Visits each occurrence of a symbol or index, but not the extents of indices.
void forEachLeaf(const Sym& value, const std::function<void(const Sym& leaf)>& visit);
bool dependsOn(const Sym& value, const Sym& leaf);
/// The `c` for which `value` is `c * leaf + rest`, with neither depending on `leaf`, if there is one.
std::optional<Sym> coefficientOf(const Sym& value, const Sym& leaf);

/// "[2, s0, 8]".
std::string toString(std::span<const Sym> sizes);

/// A condition on sizes that a call must meet.
struct Guard {
  Sym condition;
  /// Says what is required, for the error when it does not hold.
  std::string message;
};

constexpr uint64_t combineHash(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ (value + 0x9e3779b97f4a7c15ULL + (seed << 6U))) * 0xff51afd7ed558ccdULL;
  return mixed ^ (mixed >> 32U);
}

struct SymHash {
  size_t operator()(const Sym& value) const { return value.hash(); }
};

}  // namespace ingot
