// Layers that draw random numbers in training, and pass their input on otherwise.
#include <cmath>

#include "ir/ops/draws.h"
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

enum class Unit : uint8_t { Element, Channel };

Tensor keptPlaces(const Tensor& input, double probability, Unit unit) {
  Tensor like = input;
  if (unit == Unit::Channel) {
    requireMinRank(input, 2);
    like = prim::full(joined(leadingSizes(input, 2), Shape(input.rank() - 2, 1)), 0, DType::Bool,
                      input.device());
  }
  return drawChance(like, 1 - probability);
}

Tensor scaleKept(const Tensor& input, const Tensor& kept, double probability) {
  return input * (convert(kept, input.dtype()) * (probability == 1 ? 0 : 1 / (1 - probability)));
}

template <Unit kUnit>
Tensor dropout(const Tensor& input, double probability, bool training) {
  if (!training || probability == 0) return input;
  return scaleKept(input, keptPlaces(input, probability, kUnit), probability);
}

/// Dropped values go to SELU's lower limit, and the mean and the variance stay.
template <Unit kUnit>
Tensor alphaDropout(const Tensor& input, double probability, bool training) {
  constexpr double kLimit = -1.7580993408473766;
  if (!training || probability == 0) return input;
  if (probability == 1) return input * 0;
  const double scale = 1 / std::sqrt(((kLimit * kLimit * probability) + 1) * (1 - probability));
  const Tensor dropped = where(keptPlaces(input, probability, kUnit), widen(input), kLimit);
  return convert((dropped - (kLimit * probability)) * scale, input.dtype());
}

Tensors dropoutWithMask(const Tensor& input, double probability, std::optional<bool> training) {
  if (training == false) {
    return {fresh(input),
            withStrides(prim::full(input.sizes(), true, DType::Bool, input.device()), stridesLike(input))};
  }
  const Tensor kept = keptPlaces(input, probability, Unit::Element);
  return {scaleKept(input, kept, probability), withStrides(kept, stridesLike(input))};
}

Tensors reluWithNoise(const Tensor& self, const Tensor& noise, double lower, double upper, bool training,
                      Ignored /*generator*/) {
  if (!training)
    return {call("aten.leaky_relu.default", {self, (lower + upper) / 2}).toTensor(), fresh(noise)};
  const Tensor slopes = lower + (drawUniform(self.sizes(), self.dtype(), self.device()) * (upper - lower));
  const Tensor factors = where(le(self, 0), slopes, 1);
  return {self * factors, factors};
}

void addDropout(OperatorTable& table, std::string_view name, Tensor (*body)(const Tensor&, double, bool)) {
  table.add(fmt::format("aten::{}(Tensor input, float p, bool train) -> Tensor", name), body);
  table.addUntyped(fmt::format("aten::{}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", name),
                   [target = fmt::format("aten.{}.default", name)](const Args& args) -> Arg {
                     if (!args[2].toBool() || args[1].toDouble() == 0) return args[0];
                     return storeResult(args[0].toTensor(), call(target, args).toTensor());
                   });
}

}  // namespace

void addDropoutOperators(OperatorTable& table) {
  addDropout(table, "dropout", dropout<Unit::Element>);
  addDropout(table, "feature_dropout", dropout<Unit::Channel>);
  addDropout(table, "alpha_dropout", alphaDropout<Unit::Element>);
  addDropout(table, "feature_alpha_dropout", alphaDropout<Unit::Channel>);
  table.add("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)", dropoutWithMask);
  table
      .add(
          "aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool "
          "training=False, Generator? generator=None) -> Tensor",
          [](const Tensor& x, double lower, double upper, bool training, Ignored generator) {
            return reluWithNoise(x, x, lower, upper, training, generator)[0];
          })
      .inPlace();
  table.add(
      "aten::rrelu_with_noise_functional(Tensor self, Tensor noise, Scalar lower=0.125, Scalar "
      "upper=0.3333333333333333, bool training=False, Generator? generator=None) -> (Tensor, Tensor "
      "noise_out)",
      reluWithNoise);
}

}  // namespace ingot::ops
