// Operators that draw random numbers in training. Only their evaluation mode is supported.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

void requireNoDropout(double probability, bool training) {
  if (training && probability != 0) {
    fail(
        "dropout with p={} in training mode draws random numbers, which is not supported; call eval() before "
        "exporting",
        probability);
  }
}

Tensor dropout(const Tensor& input, double probability, bool training) {
  requireNoDropout(probability, training);
  return input;
}

Tensors dropoutWithMask(const Tensor& input, double probability, std::optional<bool> training) {
  requireNoDropout(probability, training.value_or(true));
  return {fresh(input),
          withStrides(prim::full(input.sizes(), true, DType::Bool, input.device()), stridesLike(input))};
}

Tensor randomizedRelu(const Tensor& self, double lower, double upper, bool training, Ignored /*generator*/) {
  if (training)
    fail("rrelu in training mode draws random numbers, which is not supported; call eval() before exporting");
  return call("aten.leaky_relu.default", {self, (lower + upper) / 2}).toTensor();
}

}  // namespace

void addRandomOperators(OperatorTable& table) {
  for (const std::string_view name :
       {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}) {
    table.add(fmt::format("aten::{}(Tensor input, float p, bool train) -> Tensor", name), dropout);
    table.add(fmt::format("aten::{}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", name), dropout);
  }
  table.add("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)", dropoutWithMask);
  table
      .add(
          "aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool "
          "training=False, Generator? generator=None) -> Tensor",
          randomizedRelu)
      .inPlace();
  table.add(
      "aten::rrelu_with_noise_functional(Tensor self, Tensor noise, Scalar lower=0.125, Scalar "
      "upper=0.3333333333333333, bool training=False, Generator? generator=None) -> (Tensor, Tensor "
      "noise_out)",
      [](const Tensor& x, const Tensor& noise, double lower, double upper, bool training, Ignored generator) {
        return Tensors{randomizedRelu(x, lower, upper, training, generator), fresh(noise)};
      });
}

}  // namespace ingot::ops
