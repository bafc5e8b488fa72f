// Attention in 16-bit integers, which x86 multiplies twice as fast as floats. Eight bits would cost too much
// accuracy, because a score's error is multiplied by its size.
#include <algorithm>
#include <cmath>

#include "passes/loop/lower/attention_inputs.h"

namespace ingot::loop {
namespace {

/// With fewer queries or keys, rounding the operands takes about as long as it saves.
constexpr int64_t kShortest = 256;
/// Queries and keys then have at least 11 bits and a sign.
constexpr int64_t kMostFeatures = 256;
constexpr size_t kRow = 2;
constexpr size_t kFeature = 3;

/// One step for all elements along `dim`. An infinity or NaN among them reaches it.
Lowered stepsOf(Lowering& lowering, const Lowered& value, size_t dim, double levels) {
  Shape sizes = value.sizes();
  const Sym extent = std::exchange(sizes[dim], 1);
  const Lowered largest =
      lowering.reduce(DType::I32, sizes, {extent}, Combiner::Max, [&](Shape i, const Shape& r) {
        i[dim] = r[0];
        return orderedMagnitude(toMathType(value.at(i)));
      });
  const BufferId steps =
      lowering.compute(DType::F32, sizes, [&](const Shape& i) { return stepFor(largest.at(i), levels); });
  lowering.program.buffers[steps].strides = contiguousStrides(sizes);
  return lowering.contentsOf(steps);
}

BufferId levelsOfRows(Lowering& lowering, const Lowered& value, const Lowered& steps) {
  const BufferId levels = lowering.compute(DType::I16, value.sizes(), [&](const Shape& i) {
    return levelOf(toMathType(value.at(i)), steps.at(i), DType::I16);
  });
  lowering.program.buffers[levels].strides = contiguousStrides(value.sizes());
  return levels;
}

BufferId levelsInPairsOfRows(Lowering& lowering, const Lowered& value, const Lowered& steps) {
  Shape sizes = value.sizes();
  sizes[kRow] = ceilDiv(sizes[kRow], 2);
  const BufferId words = lowering.compute(DType::I32, sizes, [&](const Shape& i) {
    const auto level = [&](const Sym& row) {
      return levelOf(toMathType(value.at({i[0], i[1], row, i[kFeature]})), steps.at(i), DType::I16);
    };
    return pairWord(level, i[kRow] * 2, value.sizes()[kRow]);
  });
  lowering.program.buffers[words].strides = contiguousStrides(sizes);
  return words;
}

}  // namespace

bool attendsInIntegers(const Lowering& lowering, const AttentionInputs& in) {
  const Sym& queries = in.query.sizes()[kRow];
  const Sym& keys = in.key.sizes()[kRow];
  const int64_t features = in.key.sizes()[kFeature].value();
  // A mask may hide most of a cache, and what that part holds must not decide the values' steps.
  return lowering.options.quantization != Quantization::None &&
         lowering.options.target.dotProductFor(kInt16Pairs, kInt16Pairs).cost < kInt16Pairs.together &&
         std::min(estimate(queries), estimate(keys)) >= kShortest && !in.bias &&
         (!in.causal || queries == keys) && features % 2 == 0 && features <= kMostFeatures;
}

Expr stageIntegerAttention(Lowering& lowering, const AttentionInputs& in, const AttentionAxes& at,
                           Attention& form) {
  const double levels = std::floor(std::sqrt(INT32_MAX / in.key.sizes()[kFeature].value())) - 1;
  const Sym group = in.groupOf(at.head);
  const auto stageRows = [&](const Lowered& value, const Sym& head, const Sym& row) {
    const Lowered steps = stepsOf(lowering, value, kFeature, levels);
    const Shape word = {at.batch, head, row, at.keyFeature * 2};
    return std::pair(Expr::load(levelsOfRows(lowering, value, steps), DType::I32, word), steps.at(word));
  };
  std::tie(form.query, form.queryStep) = stageRows(in.query, at.head, at.query);
  std::tie(form.key, form.keyStep) = stageRows(in.key, group, at.key);
  const Lowered steps = stepsOf(lowering, in.value, kRow, Attention::kMostValueLevel);
  const Shape word = {at.batch, group, floorDiv(at.key, 2), at.valueFeature};
  form.value = lowering.program.load(levelsInPairsOfRows(lowering, in.value, steps), word);
  form.format = kInt16Pairs;
  return multiplied(Expr::reduced(DType::F32), steps.at(word));
}

}  // namespace ingot::loop
