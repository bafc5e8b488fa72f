// Quantizing and dequantizing, as PT2E graphs and quantization-aware training spell them.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// A number, or a tensor of one element that is to count as one.
Tensor single(const Tensor& value, DType type) { return reshaped(convert(value, type), {}); }

Tensor perChannel(const Tensor& values, const Tensor& x, int64_t axis, std::string_view role) {
  requireSizes(values, {x.size(axis)}, role);
  return along(values, wrapDim(axis, x.rank()), x.rank());
}

Tensor levelsOf(const Tensor& x, const Tensor& inverseScale, const Tensor& zero, const Tensor& low,
                const Tensor& high) {
  requireFloat(x);
  return clamp(round(widen(x) * inverseScale) + zero, low, high);
}

Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero, const Tensor& low,
                const Tensor& high, DType type) {
  const Tensor inverse = convert(1 / single(scale, DType::F64), DType::F32);
  return convert(
      levelsOf(x, inverse, single(zero, DType::I64), single(low, DType::I64), single(high, DType::I64)),
      type);
}

void requireType(const Tensor& x, DType type) {
  if (x.dtype() != type) fail("the input must be {} but is {}", torchName(type), torchName(x.dtype()));
}

Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero, Ignored /*low*/, Ignored /*high*/,
                  DType type, std::optional<DType> wanted) {
  requireType(x, type);
  const DType result = wanted.value_or(DType::F32);
  const Tensor steps = convert(x, result) - single(zero, DType::I64);
  return convert(widen(steps) * single(scale, mathType(result)), result);
}

Tensor quantizeChannels(const Tensor& x, const Tensor& scales, const Tensor& zeros, int64_t axis,
                        const Tensor& low, const Tensor& high, DType type) {
  return convert(levelsOf(x, 1 / perChannel(scales, x, axis, "the scales"),
                          perChannel(zeros, x, axis, "the zero points"), low, high),
                 type);
}

Tensor dequantizeChannels(const Tensor& x, const Tensor& scales, const Tensor& zeros, int64_t axis,
                          Ignored /*low*/, Ignored /*high*/, DType type, std::optional<DType> wanted) {
  requireType(x, type);
  const Tensor steps = zeros.defined() ? x - perChannel(zeros, x, axis, "the zero points") : x;
  return convert(steps * perChannel(scales, x, axis, "the scales"), wanted.value_or(DType::F32));
}

/// The scale and zero point that cover the values of `x`, and zero.
template <bool kSymmetric>
Tensors chooseParameters(const Tensor& x, int64_t low, int64_t high, double epsilon, DType type) {
  requireFloat(x);
  const Tensor least = reshape(minimum(amin(x), 0), {1});
  const Tensor most = reshape(maximum(amax(x), 0), {1});
  const auto levels = static_cast<double>(high - low);
  const Tensor step = kSymmetric ? maximum(-least, most) / (levels / 2) : (most - least) / levels;
  const Tensor scale = maximum(widen(step), epsilon);
  constexpr int kUnsignedMiddle = 128;
  const Tensor zero = kSymmetric
                          ? prim::full({1}, type == DType::U8 ? kUnsignedMiddle : 0, DType::I64, x.device())
                          : clamp(low - convert(round(least / scale), DType::I64), low, high);
  return {convert(scale, DType::F64), zero};
}

Tensor roundTrip(const Tensor& x, const Tensor& scale, const Tensor& zero, int64_t low, int64_t high) {
  return convert((levelsOf(x, 1 / scale, zero, low, high) - zero) * scale, x.dtype());
}

Tensor fakeQuantize(const Tensor& x, const Tensor& scale, const Tensor& zero, int64_t low, int64_t high) {
  return roundTrip(x, single(scale, DType::F32), single(zero, DType::I64), low, high);
}

Tensor fakeQuantizeChannels(const Tensor& x, const Tensor& scales, const Tensor& zeros, int64_t axis,
                            int64_t low, int64_t high) {
  if (isFloat(zeros.dtype())) fail("zero points of {} are not supported", torchName(zeros.dtype()));
  return roundTrip(x, perChannel(scales, x, axis, "the scales"),
                   perChannel(zeros, x, axis, "the zero points"), low, high);
}

void addPerTensor(OperatorTable& table, std::string_view overload, std::string_view parameters) {
  table.add(
      fmt::format("quantized_decomposed::quantize_per_tensor{}(Tensor input, {}, ScalarType dtype) -> Tensor",
                  overload, parameters),
      quantize);
  table.add(fmt::format("quantized_decomposed::dequantize_per_tensor{}(Tensor input, {}, ScalarType dtype, "
                        "*, ScalarType? out_dtype=None) -> Tensor",
                        overload, parameters),
            dequantize);
}

}  // namespace

void addQuantizationOperators(OperatorTable& table) {
  addPerTensor(table, "", "float scale, int zero_point, int quant_min, int quant_max");
  addPerTensor(table, ".tensor", "Tensor scale, Tensor zero_point, int quant_min, int quant_max");
  addPerTensor(table, ".tensor2", "Tensor scale, Tensor zero_point, Tensor quant_min, Tensor quant_max");
  table.add(
      "quantized_decomposed::quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis, "
      "int quant_min, int quant_max, ScalarType dtype) -> Tensor",
      quantizeChannels);
  table.add(
      "quantized_decomposed::dequantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int "
      "axis, int quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None) -> Tensor",
      dequantizeChannels);
  table.add(
      "quantized_decomposed::choose_qparams.tensor(Tensor input, int quant_min, int quant_max, float eps, "
      "ScalarType dtype) -> (Tensor, Tensor)",
      chooseParameters<false>);
  table.add(
      "quantized_decomposed::choose_qparams_symmetric.tensor(Tensor input, int quant_min, int quant_max, "
      "float eps, ScalarType dtype) -> (Tensor, Tensor)",
      chooseParameters<true>);
  table.add(
      "aten::fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int quant_min, int "
      "quant_max) -> Tensor",
      fakeQuantize);
  table.add(
      "aten::fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, "
      "int quant_min, int quant_max) -> Tensor",
      fakeQuantize);
  table.add(
      "aten::fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, int "
      "quant_min, int quant_max) -> Tensor",
      fakeQuantizeChannels);
}

}  // namespace ingot::ops
