// Bags of embeddings, and one-hot vectors.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

constexpr int64_t kSumMode = 0;
constexpr int64_t kMeanMode = 1;
constexpr int64_t kMaxMode = 2;

/// Each index's bag, or `bagCount` for one that belongs to none.
Tensor bagsOf(const Tensor& indices, const Tensor& offsets, const Sym& bagCount, int64_t paddingIndex) {
  const Sym count = indices.size(0);
  const Tensor starts =
      prim::scatter(prim::full({count + 1}, 0, DType::I64, indices.device()),
                    {minimum(convert(offsets, DType::I64), count)},
                    prim::full(offsets.sizes(), 1, DType::I64, indices.device()), Combiner::Sum, false);
  const Tensor bags = narrow(cumsum(starts, 0), 0, 0, count) - 1;
  return paddingIndex < 0 ? bags : where(eq(indices, paddingIndex), bagCount, bags);
}

Tensor bagSizes(const Tensor& offsets, const Sym& count, const Sym& bagCount) {
  const Tensor bounds = cat(
      {minimum(convert(offsets, DType::I64), count), prim::full({1}, count, DType::I64, offsets.device())},
      0);
  return narrow(bounds, 0, 1, bagCount) - narrow(bounds, 0, 0, bagCount);
}

/// The other three results serve only the backward pass, and `checkSupported` refuses a graph that uses them.
Tensors embeddingBag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                     Ignored /*scaleGradient*/, int64_t mode, Ignored /*sparse*/, const Tensor& sampleWeights,
                     bool hasLastOffset, int64_t paddingIndex) {
  requireRank(indices, 1, "the indices");
  requireRank(offsets, 1, "the offsets");
  if (mode < kSumMode || mode > kMaxMode) fail("the mode must be 0, 1 or 2 but is {}", mode);
  const Sym bagCount = offsets.size(0) - (hasLastOffset ? 1 : 0);
  const Tensor bags = bagsOf(indices, offsets, bagCount, paddingIndex);
  Tensor rows = widen(embedding(weight, indices));
  if (sampleWeights.defined()) rows = rows * along(widen(sampleWeights), 0, 2);
  const auto collect = [&](const Tensor& values, Combiner combiner, double start) {
    const Tensor base = prim::full({bagCount + 1, values.size(1)}, start, values.dtype(), values.device());
    return narrow(prim::scatter(base, {along(bags, 0, 2), coordinate(values, 1)}, values, combiner, false), 0,
                  0, bagCount);
  };
  const Tensor counts =
      paddingIndex < 0
          ? along(bagSizes(offsets, indices.size(0), bagCount), 0, 2)
          : collect(prim::full({indices.size(0), 1}, 1, DType::I64, indices.device()), Combiner::Sum, 0);
  Tensor result = mode == kMaxMode ? where(eq(counts, 0), 0, collect(rows, Combiner::Max, -kInfinity))
                                   : collect(rows, Combiner::Sum, 0);
  if (mode == kMeanMode) result = result / maximum(counts, 1);
  return {convert(result, weight.dtype()), {}, {}, {}};
}

Tensor oneHot(const Tensor& self, Sym classCount) {
  if (provenLess(classCount, 0)) classCount = prim::readSize(maximum(amax(self) + 1, 1), {.min = 1});
  const Tensor classes = arange(classCount, self.device());
  // Looking the values up refuses those that are out of range.
  const Tensor checked = prim::gather(classes, {self}, false);
  return convert(eq(unsqueeze(checked, -1), classes), DType::I64);
}

Tensor limitUsedRows(const Tensor& weight, const Tensor& indices, double limit, double order) {
  requireRank(weight, 2, "the weight");
  const Tensor rows = convert(flatten(indices), DType::I64);
  const Arg limited = call("aten.renorm.default", {embedding(weight, rows), order, 0, limit});
  return prim::scatter(weight, {along(rows, 0, 2), coordinate(weight, 1)}, limited.toTensor(), std::nullopt,
                       false);
}

}  // namespace

void addEmbeddingOperators(OperatorTable& table) {
  table.add(
      "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, "
      "int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int "
      "padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
      embeddingBag);
  table.add(
      "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool "
      "scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? "
      "padding_idx) -> (Tensor, Tensor, Tensor, Tensor)",
      [](const Tensor& weight, const Tensor& indices, const Tensor& offsets, Ignored scaleGradient,
         int64_t mode, Ignored sparse, const Tensor& sampleWeights, bool hasLastOffset,
         std::optional<int64_t> padding) {
        const int64_t paddingIndex = padding ? wrapIndex(*padding, weight.size(0)).value() : -1;
        return embeddingBag(weight, indices, offsets, scaleGradient, mode, sparse, sampleWeights,
                            hasLastOffset, paddingIndex);
      });
  table.add(
      "aten::_embedding_bag_forward_only(Tensor weight, Tensor indices, Tensor offsets, bool "
      "scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool "
      "include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
      embeddingBag);
  table.add("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", oneHot);
  table
      .add("aten::embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor",
           limitUsedRows)
      .inPlace();
}

}  // namespace ingot::ops
