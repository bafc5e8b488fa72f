#include "ir/dispatch/functions.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/dispatch/operator.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor ramp(const Shape& sizes) { return reshape(cast(arange(product(sizes)), DType::F32), sizes); }

std::vector<double> values(const Tensor& x) {
  const Tensor dense = contiguous(cast(x, DType::F64));
  const std::span elements(dense.data<double>(), static_cast<size_t>(dense.numel().value()));
  return {elements.begin(), elements.end()};
}

Tensor meta(const Shape& sizes) { return Tensor::withoutData(TensorMeta::contiguous(DType::F32, sizes)); }

TEST(Functions, ComputeOnDenseTensors) {
  const Tensor x = ramp({2, 3});
  EXPECT_THAT(values(matmul(x, transpose(x, 0, 1)) + 1), ElementsAre(6, 15, 15, 51));
  EXPECT_THAT(values(where(gt(x, 2), -x, x % 2)), ElementsAre(0, 1, 0, -3, -4, -5));
  EXPECT_THAT(values(sum(x, {-1})), ElementsAre(3, 12));
}

TEST(Functions, AliasExactlyWherePyTorchDoes) {
  const Tensor x = ramp({2, 3});
  EXPECT_EQ(cast(x, DType::F32).impl(), x.impl());
  EXPECT_EQ(contiguous(x).impl(), x.impl());
  EXPECT_EQ(flatten(x).storage(), x.storage());
  EXPECT_NE(flatten(transpose(x, 0, 1)).storage(), x.storage());
  EXPECT_NE(cat({x}).storage(), x.storage());
}

TEST(Functions, InferSymbolicSizes) {
  const Sym batch = Sym::symbol("s0");
  const Tensor hidden = gelu(linear(meta({batch, 4}), meta({6, 4}), meta({6})));
  EXPECT_EQ(reshape(softmax(hidden, -1), {-1, 3}).sizes(), (Shape{2 * batch, 3}));
}

TEST(Functions, ErrorsGiveTheRuleAndTheSizes) {
  EXPECT_THAT([] { linear(meta({2, 5}), meta({3, 4})); },
              ThrowsMessage<Error>(HasSubstr("last size is 5 but the weight expects 4")));
  EXPECT_THAT([] { reshape(meta({2, 5}), {3, -1}); }, ThrowsMessage<Error>(HasSubstr("the 10 elements")));
  EXPECT_THAT([] { amax(meta({0, 2}), {0}); }, ThrowsMessage<Error>(HasSubstr("empty dimension 0")));
}

TEST(Functions, ConvolutionKeepsChannelsLast) {
  const Tensor images = permute(meta({1, 5, 5, 3}), {0, 3, 1, 2});
  EXPECT_EQ(call("aten.conv2d.default", {images, meta({4, 3, 2, 2})}).toTensor().strides(),
            (Shape{64, 1, 16, 4}));
}

// PyTorch runs these forms only on a GPU.
TEST(Functions, GpuAttentionFormsAgreeWithThePlainOne) {
  const Tensor query = sin(ramp({1, 2, 3, 4}));
  const Tensor key = cos(ramp({1, 2, 5, 4}));
  const Tensor bias = sin(ramp({1, 1, 3, 5}));
  for (const char* target : {"aten._scaled_dot_product_efficient_attention.default",
                             "aten._scaled_dot_product_cudnn_attention.default"}) {
    EXPECT_EQ(values(call(target, {query, key, key, bias, false}).toList()[0].toTensor()),
              values(scaledDotProductAttention(query, key, key, bias)));
  }
}

}  // namespace
}  // namespace ingot
