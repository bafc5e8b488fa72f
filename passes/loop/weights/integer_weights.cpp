#include "passes/loop/weights/integer_weights.h"

#include <algorithm>
#include <numeric>

#include "ir/primitives/primitives.h"

namespace ingot::loop {
namespace {

/// A smaller weight may be made of integers by chance, and would save nothing.
constexpr int64_t kFewestKept = 256;
/// With fewer levels it is a mask or a filter rather than a quantized weight.
constexpr int kLeastTopLevel = 4;

/// For each position along a matrix's depth, its channel's value.
Tensor alongDepth(const std::vector<float>& ofChannels, int64_t channels, int64_t depth, float padding) {
  const Tensor values = Tensor::allocate(DType::F32, {depth});
  float* value = values.data<float>();
  for (int64_t k = 0; k < depth; ++k)
    value[k] = k % channels < std::ssize(ofChannels) ? ofChannels[k % channels] : padding;
  return values;
}

Tensor sumsOf(const Tensor& levels) {
  const Tensor sums = Tensor::allocate(DType::I32, {levels.size(0), 1});
  const int64_t depth = levels.size(1).value();
  const int8_t* first = levels.data<const int8_t>();
  for (int32_t& sum : std::span(sums.data<int32_t>(), levels.size(0).value())) {
    sum = std::accumulate(first, first + depth, 0);
    first += depth;
  }
  return sums;
}

/// What rounding takes from each column's result at the activations' means.
Tensor correctionsOf(const Tensor& matrix, const Levels& rounded, const Tensor& means) {
  const Tensor corrections = Tensor::allocate(DType::F32, {matrix.size(0), 1});
  const Tensor scales = prim::map(ScalarOp::Cast, {rounded.scales}, DType::F32);
  const int64_t groups = scales.size(1).value();
  const int64_t group = matrix.size(1).value() / groups;
  const float* value = matrix.data<const float>();
  const int8_t* level = rounded.levels.data<const int8_t>();
  const float* scale = scales.data<const float>();
  for (float& correction : std::span(corrections.data<float>(), matrix.size(0).value())) {
    const float* mean = means.data<const float>();
    for (int64_t i = 0; i < groups; ++i, ++scale) {
      for (int64_t k = 0; k < group; ++k)
        correction += (*value++ - (static_cast<float>(*level++) * *scale)) * *mean++;
    }
  }
  return corrections;
}

BufferId encode(Program& program, const Weight& weight, const Levels& levels, Encoding encoding) {
  if (encoding.format.group == 0 && encoding.format.together > 1)
    encoding.sums = addForColumns(program, weight, "sums", sumsOf(levels.levels));
  return encodeLevels(program, weight, levels, std::move(encoding));
}

}  // namespace

std::optional<BufferId> quantizeWeight(Program& program, const Weight& weight, const MicroKernel& kernel,
                                       const InputPlan& plan) {
  if (const auto known = findEncoded(program, weight, kernel.weights)) return known;
  Tensor matrix = weight.matrix(kernel.weights);
  if (!isFinite(matrix)) return std::nullopt;
  const int64_t channels =
      (ceilDiv(weight.view.size(-1), kernel.weights.together) * kernel.weights.together).value();
  const int64_t depth = matrix.size(1).value();
  Tensor means = alongDepth(plan.means, channels, depth, 0);
  Encoding encoding{.format = kernel.weights};
  if (!plan.smoothing.empty()) {
    const Tensor factors = alongDepth(plan.smoothing, channels, depth, 1);
    matrix = contiguous(prim::map(ScalarOp::Div, {matrix, factors}, DType::F32));
    means = prim::map(ScalarOp::Mul, {means, factors}, DType::F32);
    encoding.smoothing =
        program.addWeight(weight.name + ".smoothing", alongDepth(plan.smoothing, channels, channels, 1));
  }
  const Levels levels = kernel.quantize(matrix, kernel.weights, plan);
  if (depth > channels && kernel.weights.group == 0) balanceWindows(matrix, kernel.weights, channels, levels);
  if (!plan.means.empty())
    encoding.corrections =
        addForColumns(program, weight, "corrections", correctionsOf(matrix, levels, means));
  return encode(program, weight, levels, std::move(encoding));
}

std::optional<BufferId> keepIntegers(Program& program, const Weight& weight, const Format& format) {
  const bool hasGroups =
      weight.view.sizes().size() == weight.columnDim + 2 && exactDiv(weight.view.size(-1), kGroupLength);
  if (weight.view.numel().value() < kFewestKept || (format.group != 0 && !hasGroups)) return std::nullopt;
  if (const auto known = findEncoded(program, weight, format)) return known;
  // Ordinary floats fail at their first columns, before all of them are copied.
  const auto columnDim = static_cast<int64_t>(weight.columnDim);
  Weight start = weight;
  start.view = prim::slice(weight.view, columnDim, 0, min(weight.view.size(columnDim), 4));
  if (!recoverLevels(start.matrix(format), format)) return std::nullopt;
  const auto levels = recoverLevels(weight.matrix(format), format);
  const auto isHigh = [](std::byte level) { return std::to_integer<int8_t>(level) >= kLeastTopLevel; };
  if (!levels || std::ranges::none_of(levels->levels.bytes(), isHigh)) return std::nullopt;
  return encode(program, weight, *levels, {.format = format});
}

}  // namespace ingot::loop
