#include <gtest/gtest.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

TEST(Digest, OfATraceCoversItsConstantsAndNotItsExamples) {
  const auto traced = [](double weight, double example) {
    const Tensor constant = full({2}, weight, DType::F32);
    return trace([&](const Tensor& x) { return x * constant; }, {{"x", full({2}, example, DType::F32)}});
  };
  EXPECT_EQ(digest(traced(1, 1)), digest(traced(1, 2)));
  EXPECT_NE(digest(traced(1, 1)), digest(traced(2, 1)));
}

}  // namespace
}  // namespace ingot::test
