#include "ir/sym/sym.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/loop/program.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

Sym size(const char* name) { return Sym::symbol(name, {1, kUnbounded}); }

TEST(Sym, EqualPolynomialsCompareEqual) {
  const Sym a = size("a");
  const Sym b = size("b");
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a - a, 0);
  EXPECT_EQ((2 * a * b - floorDiv(b, 4) + 1).str(), "2*a*b - (b // 4) + 1");
  EXPECT_EQ(exactDiv(6 * a * b + 6 * b, 2 * a + 2), 3 * b);
  EXPECT_EQ(exactDiv(a + 1, 2), std::nullopt);
}

TEST(Sym, ReshapingThereAndBackCancels) {
  for (const Shape& sizes : {Shape{5, 12, 64}, Shape{size("a"), size("b") + 1, 64}}) {
    const Shape indices = loop::makeAxes("i", sizes);
    EXPECT_EQ(loop::unflatten(loop::flatten(indices, sizes), sizes), indices);
    const Sym position = Sym::index("p", product(sizes));
    EXPECT_EQ(loop::flatten(loop::unflatten(position, sizes), sizes), position);
  }
}

TEST(Sym, LanesOfOneVectorShareAQuotient) {
  const Sym vector = Sym::index("v", 48);
  EXPECT_EQ(floorDiv(16 * vector + Sym::index("lane", 16), 64), floorDiv(vector, 4));
}

TEST(Sym, ProvesWhatSlicesNeed) {
  const Sym a = size("a");
  EXPECT_EQ(min(a, kUnbounded), a);
  EXPECT_EQ(min(floorDiv(a, 2), a), floorDiv(a, 2));
  EXPECT_EQ(max(a * size("b"), a), a * size("b"));
  EXPECT_EQ(bounds(mod(a, 8)), (Range{0, 7}));
  EXPECT_FALSE(isEqual(a, size("b")).isConstant());
}

TEST(Sym, RefusesOverflowAndDivisionByZero) {
  EXPECT_THROW(Sym(kUnbounded) * 2, Error);
  EXPECT_THROW(floorDiv(size("a"), 0), Error);
  EXPECT_THROW(size("a").value(), Error);
}

/// The same formula, on symbols or on numbers.
Sym formula(std::mt19937& random, const Shape& leaves, int depth) {
  if (depth == 0)
    return random() % 3 == 0 ? Sym(static_cast<int>(random() % 9) - 2) : leaves[random() % leaves.size()];
  const Sym a = formula(random, leaves, depth - 1);
  const Sym b = formula(random, leaves, static_cast<int>(random() % depth));
  const Sym divisor = Shape{2, 3, 4, 8, -2, leaves[0], 2 * leaves[0], leaves[1] + 1}[random() % 8];
  switch (random() % 10) {
    case 0: return a - b;
    case 1: return a * divisor + b;
    case 2: return mod(a, divisor);
    case 3: return min(a, b);
    case 4: return max(a, b);
    case 5: return isLessEqual(a, b);
    case 6: return isEqual(a, b);
    case 7: return a + b;
    default: return floorDiv(a, divisor);
  }
}

TEST(Sym, SimplificationNeverChangesAValue) {
  const Shape symbols = {size("a"), Sym::symbol("b", {0, 9}), Sym::index("i", size("a")), Sym::index("j", 4)};
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const Sym symbolic = formula(random, symbols, 4);
    const Range range = bounds(symbolic);
    for (int trial = 0; trial < 6; ++trial) {
      const auto a = 1 + random() % 6;
      const Shape numbers = {a, random() % 10, random() % a, random() % 4};
      std::mt19937 again(seed);
      const int64_t expected = formula(again, numbers, 4).value();
      ASSERT_EQ(loop::substitute(symbolic, symbols, numbers).value(), expected)
          << symbolic.str() << " at " << toString(numbers);
      ASSERT_TRUE(range.min <= expected && expected <= range.max)
          << symbolic.str() << " at " << toString(numbers);
    }
  }
}

}  // namespace
}  // namespace ingot
