#include <cmath>
#include <limits>

#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Values mapped(ScalarOp op, DType dtype, const Values& a, const Values& b) {
  const Shape sizes = {a.size()};
  return valuesOf(prim::map(op, {tensorOf(sizes, a, dtype), tensorOf(sizes, b, dtype)}, dtype));
}

Tensor indices(const Shape& sizes, const Values& values) { return tensorOf(sizes, values, DType::I64); }

TEST(ShapeRules, PointwiseStridesFollowTheFirstOperandThatTells) {
  const Shape sizes = {2, 3, 4, 5};
  TensorMeta channelsLast = f32(sizes);
  channelsLast.strides = contiguousStrides(sizes, MemoryFormat::ChannelsLast);
  EXPECT_EQ(pointwiseStrides(sizes, std::array{channelsLast, f32(sizes)}), channelsLast.strides);
  EXPECT_EQ(pointwiseStrides(sizes, std::array{f32(sizes), channelsLast}), contiguousStrides(sizes));
  EXPECT_EQ(pointwiseStrides(sizes, std::array{f32({3, 1, 1}), channelsLast}), channelsLast.strides);
}

TEST(ShapeRules, ViewsSplitAndMergeOnlyWithinRuns) {
  const Sym n = Sym::symbol("n");
  const TensorMeta heads{.sizes = {4, n, 6}, .strides = {6, 24, 1}};
  EXPECT_EQ(viewStrides(heads, {2, 2, n, 3, 2}), (Shape{12, 6, 24, 2, 1}));
  EXPECT_EQ(viewStrides(heads, {4 * n, 6}), std::nullopt);
  EXPECT_TRUE(isDense(heads));
  EXPECT_FALSE(isDense({.sizes = {2, 2}, .strides = {3, 1}}));
  EXPECT_FALSE(mayOverlapItself({.sizes = {2, 2}, .strides = {3, 1}}));
  EXPECT_TRUE(mayOverlapItself({.sizes = {3, 2}, .strides = {1, 1}}));
}

TEST(Primitives, ReshapeCopiesOnlyWhenItMust) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(prim::reshape(x, {3, 2}).storage(), x.storage());
  const Tensor flat = prim::reshape(prim::permute(x, {1, 0}), {6});
  EXPECT_NE(flat.storage(), x.storage());
  EXPECT_THAT(valuesOf(flat), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Primitives, CopiesTransposeEveryElementSize) {
  for (const DType dtype : {DType::U8, DType::BF16, DType::F32, DType::I64}) {
    const Tensor transposed = prim::permute(counting({2, 37, 3}, 0, dtype), {2, 0, 1});
    const Tensor copy = prim::copy(transposed, contiguousStrides(transposed.sizes()));
    EXPECT_EQ(valuesOf(copy), valuesOf(transposed)) << torchName(dtype);
  }
}

TEST(Primitives, MapsBroadcastAcrossChunks) {
  const Values sums = valuesOf(prim::map(ScalarOp::Fma, {counting({1300}), 2, counting({2, 1})}, DType::F32));
  for (size_t i = 0; i < 2600; ++i) ASSERT_EQ(sums[i], 2 * (i % 1300) + i / 1300);
}

TEST(Primitives, IntegersWrap) {
  EXPECT_THAT(mapped(ScalarOp::Add, DType::I8, {127}, {1}), ElementsAre(-128));
  EXPECT_THAT(mapped(ScalarOp::Div, DType::I64, {-0x1p63, -7}, {-1, 2}), ElementsAre(-0x1p63, -3));
  EXPECT_THAT(mapped(ScalarOp::Rem, DType::I32, {-7}, {2}), ElementsAre(-1));
  EXPECT_THAT(mapped(ScalarOp::Shl, DType::U8, {1, 1, 3}, {8, 200, 7}), ElementsAre(0, 0, 128));
  EXPECT_THAT(mapped(ScalarOp::Shr, DType::I16, {-8, -8, 8}, {1, 99, -1}), ElementsAre(-4, -1, 0));
  EXPECT_THAT(mapped(ScalarOp::Add, DType::Bool, {1, 0}, {1, 0}), ElementsAre(1, 0));
  EXPECT_EQ(errorOf([] { mapped(ScalarOp::Div, DType::I32, {1}, {0}); }), "integer division by zero");
}

TEST(Primitives, CastsTruncate) {
  const Tensor x = tensorOf({4}, {-1.9, 0.5, kNan, 300});
  EXPECT_THAT(valuesOf(prim::map(ScalarOp::Cast, {x}, DType::I64)), ElementsAre(-1, 0, -0x1p63, 300));
  EXPECT_THAT(valuesOf(prim::map(ScalarOp::Cast, {x}, DType::U8)), ElementsAre(255, 0, 0, 44));
  EXPECT_THAT(valuesOf(prim::map(ScalarOp::Cast, {x}, DType::Bool)), ElementsAre(1, 1, 1, 1));
}

TEST(Primitives, NanIsTheExtreme) {
  const Tensor x = tensorOf({2, 3}, {1, kNan, kNan, 5, 2, 5});
  EXPECT_THAT(valuesOf(prim::reduce(x, Combiner::Min, {1})), ElementsAre(IsNan(), 2));
  EXPECT_THAT(valuesOf(prim::reduce(x, Combiner::ArgMax, {1})), ElementsAre(1, 0));
  EXPECT_THAT(valuesOf(prim::sort(x, 1, true)), ElementsAre(1, 2, 0, 0, 2, 1));
  EXPECT_THAT(mapped(ScalarOp::Max, DType::F32, {kNan, 1}, {1, kNan}), ElementsAre(IsNan(), IsNan()));
}

TEST(Primitives, SumsAccumulateInDouble) {
  EXPECT_THAT(valuesOf(prim::reduce(tensorOf({3}, {0x1p30, 1, -0x1p30}), Combiner::Sum, {0})),
              ElementsAre(1));
  EXPECT_THAT(valuesOf(prim::reduce(counting({2, 0}), Combiner::Prod, {1})), ElementsAre(1, 1));
  EXPECT_THAT(valuesOf(prim::scan(counting({2, 2}), Combiner::Sum, 0)), ElementsAre(0, 1, 2, 4));
}

TEST(Primitives, WriteReadsAllOfItsSourceFirst) {
  const Tensor x = counting({4});
  prim::write(x, prim::slice(x, 0, 3, 4, -1));
  EXPECT_THAT(valuesOf(x), ElementsAre(3, 2, 1, 0));
}

TEST(Primitives, TheLastElementWinsWhereAnOverwriteOverlaps) {
  const AffineMap windows{.sizes = {2, 2}, .offsets = {0}, .steps = {1, 1}};
  EXPECT_THAT(valuesOf(prim::overwrite(counting({4}), counting({2, 2}, 10), windows)),
              ElementsAre(10, 12, 13, 3));
}

TEST(Primitives, PadAndConcatPlaceTheirParts) {
  EXPECT_THAT(valuesOf(prim::pad(counting({1, 2}), {1, 0}, {0, 1}, 9)), ElementsAre(9, 9, 9, 0, 1, 9));
  EXPECT_TRUE(std::signbit(valuesOf(prim::pad(counting({0}), {1}, {0}, -0.0))[0]));
  EXPECT_THAT(valuesOf(prim::concat({counting({2, 1}), counting({2, 0}), counting({2, 2}, 5)}, 1)),
              ElementsAre(0, 5, 6, 1, 7, 8));
}

TEST(Primitives, GatherAndScatterCheckTheirIndices) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(valuesOf(prim::gather(x, {1, indices({2}, {-1, 0})}, true)), ElementsAre(5, 3));
  EXPECT_EQ(errorOf([&] { prim::gather(x, {1, indices({1}, {-1})}, false); }),
            "index -1 is out of range for dimension 1 with size 3");
  const Tensor twice = indices({2}, {1, 1});
  EXPECT_THAT(valuesOf(prim::scatter(counting({2}), {twice}, counting({2}, 5), std::nullopt, false)),
              ElementsAre(0, 6));
  EXPECT_THAT(valuesOf(prim::scatter(counting({2}), {twice}, counting({2}, 5), Combiner::Sum, false)),
              ElementsAre(0, 12));
}

TEST(Primitives, ContractionsBroadcastAndGroup) {
  EXPECT_THAT(valuesOf(prim::matmul(counting({2, 1, 2}), counting({2, 2}))), ElementsAre(2, 3, 6, 11));
  const Tensor weight = tensorOf({2, 1, 2}, {1, 10, 1, -1});
  EXPECT_THAT(valuesOf(prim::convolution(counting({1, 2, 5}), weight, {2}, {2}, 2)),
              ElementsAre(20, 42, -2, -2));
}

TEST(Primitives, AttentionMasksAndSharesHeads) {
  const Tensor query = prim::full({1, 2, 2, 1}, 0, DType::F32);
  const Tensor key = counting({1, 1, 2, 1});
  const Tensor value = tensorOf({1, 1, 2, 1}, {2, 4});
  EXPECT_THAT(valuesOf(prim::attention(query, key, value, {}, 1, true)), ElementsAre(2, 3, 2, 3));
  const Tensor bias = tensorOf({1, 1, 2, 2}, {-kInf, -kInf, std::log(3), 0});
  EXPECT_THAT(valuesOf(prim::attention(query, key, value, bias, 1, false)),
              ElementsAre(0, DoubleNear(2.5, 1e-6), 0, DoubleNear(2.5, 1e-6)));
}

TEST(Primitives, ErrorsGiveTheRuleAndTheSizes) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(errorOf([&] { prim::matmul(x, x); }),
            "the inner sizes of a matrix product must be equal, but are 3 and 2");
  EXPECT_EQ(errorOf([&] { prim::map(ScalarOp::Add, {x, counting({2})}, DType::F32); }),
            "the sizes [2, 3] and [2] do not broadcast together");
  EXPECT_EQ(errorOf([&] { prim::slice(x, 1, 1, 2, 2); }),
            "a view reaches from index 1 to 3 in dimension 1 of the sizes [2, 3]");
  EXPECT_THAT(errorOf([&] { prim::reshape(x, {4}); }), HasSubstr("cannot be reshaped to [4]"));
  EXPECT_THAT(errorOf([&] { prim::permute(x, {0, 0}); }), HasSubstr("not a permutation"));
  EXPECT_THAT(errorOf([&] { prim::copy(x, {1, 1}); }), HasSubstr("overlap"));
  EXPECT_THAT(errorOf([&] { prim::concat({x, x}, 7); }), HasSubstr("no dimension 7"));
  EXPECT_THAT(errorOf([&] { prim::affine(x, {.sizes = {1}}); }), HasSubstr("needs 2 offsets"));
  EXPECT_EQ(errorOf([&] { prim::map(ScalarOp::And, {x, x}, DType::F32); }), "and is not defined for float32");
}

}  // namespace
}  // namespace ingot::test
