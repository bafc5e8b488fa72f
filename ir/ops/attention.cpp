// Scaled dot-product attention.
#include <cmath>

#include "ir/ops/families.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

/// A boolean mask becomes 0 and -inf, at the mask's own sizes.
Tensor biasOf(const Tensor& mask, DType type) {
  if (!mask.defined()) return mask;
  if (mask.dtype() == DType::Bool) return pointwise(ScalarOp::Where, {mask, 0, -kInfinity}, type);
  requireFloat(mask, "a mask that is not bool");
  return convert(mask, type);
}

double scaleOf(const Tensor& query, std::optional<double> scale) {
  return scale ? *scale : 1 / std::sqrt(static_cast<double>(query.size(-1).value()));
}

/// Sizes [batch..., heads, rows, columns] with all of `batch` in one dimension.
Tensor withOneBatchDim(const Tensor& x, const Shape& batch, const Sym& heads) {
  const Shape rest = {heads, x.size(-2), x.size(-1)};
  return reshaped(expanded(x, joined(batch, rest)), joined({product(batch)}, rest));
}

/// Whether PyTorch would pick its fused kernel, whose result is laid out like the query.
bool takesFusedKernel(const Tensor& query, const Tensor& key, const Tensor& value) {
  for (const Tensor& x : {query, key, value}) {
    if (x.rank() != 4 || x.strides()[3] != 1 || x.size(0) != query.size(0) || x.size(3) != query.size(3))
      return false;
  }
  return true;
}

/// Repeats each head of a key or a value for the query's heads that share it.
Tensor forEachHead(const Tensor& x, const Tensor& query) {
  if (x.rank() < 3 || query.rank() < 3 || x.size(-3) == query.size(-3) || query.size(-3) == 1)
    return widen(x);
  return call("aten.repeat_interleave.self_int", {widen(x), floorDiv(query.size(-3), x.size(-3)), -3})
      .toTensor();
}

Tensor scoresOf(const Tensor& query, const Tensor& key, const Tensor& mask, bool causal,
                std::optional<double> scale) {
  Tensor scores = matmul(widen(query), transpose(forEachHead(key, query), -2, -1)) * scaleOf(query, scale);
  if (mask.defined()) scores = scores + biasOf(mask, scores.dtype());
  return causal ? where(le(coordinate(scores, -1), coordinate(scores, -2)), scores, -kInfinity) : scores;
}

Tensor attendWithDropout(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                         double dropout, bool causal, std::optional<double> scale) {
  const Arg weights = call("aten._safe_softmax.default", {scoresOf(query, key, mask, causal, scale), -1});
  const Tensor kept = call("aten.dropout.default", {weights, dropout, true}).toTensor();
  return convert(matmul(kept, forEachHead(value, query)), query.dtype());
}

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, double dropout,
              bool causal, std::optional<double> scale, bool grouped) {
  requireFloat(query, "the query");
  requireMinRank(query, 2, "the query");
  requireMinRank(key, 2, "the key");
  requireMinRank(value, 2, "the value");
  requireSameType(query, "the query", key, "the key");
  requireSameType(query, "the query", value, "the value");
  if (dropout != 0) return attendWithDropout(query, key, value, mask, dropout, causal, scale);
  const int64_t resultRank = std::max({query.rank(), key.rank(), value.rank()});
  const int64_t rank = std::max<int64_t>(resultRank, 4);
  const Tensor q = withRank(query, rank);
  const Tensor k = withRank(key, rank);
  const Tensor v = withRank(value, rank);
  const Shape batch = broadcastShapes(leadingSizes(q, rank - 3),
                                      broadcastShapes(leadingSizes(k, rank - 3), leadingSizes(v, rank - 3)));
  const Shape groups = broadcastShapes(Shape{k.size(-3)}, Shape{v.size(-3)});
  const Sym heads = grouped ? q.size(-3) : broadcastShapes(Shape{q.size(-3)}, groups)[0];

  // An f32 mask on half inputs keeps its precision.
  const DType type = mask.defined() && mask.dtype() == DType::F32 ? mathType(q.dtype()) : q.dtype();
  Tensor bias = biasOf(mask, type);
  if (bias.defined()) bias = withRank(bias, rank);
  if (bias.defined() && rank > 4) bias = withOneBatchDim(bias, batch, bias.size(-3));
  const Tensor attended = prim::attention(
      withOneBatchDim(convert(q, type), batch, heads), withOneBatchDim(convert(k, type), batch, groups[0]),
      withOneBatchDim(convert(v, type), batch, groups[0]), bias, scaleOf(q, scale), causal);
  const Shape sizes = joined(batch, trailingSizes(attended, 3));
  const Tensor result = reshaped(convert(attended, q.dtype()), Shape(sizes.end() - resultRank, sizes.end()));
  return takesFusedKernel(query, key, value) && result.sizes() == query.sizes()
             ? withStrides(result, stridesLike(query))
             : result;
}

/// The logarithm of each row's softmax denominator, and zero for a row that is all masked.
Tensor logDenominators(const Tensor& query, const Tensor& key, const Tensor& mask, bool causal,
                       std::optional<double> scale) {
  const Tensor scores = scoresOf(query, key, mask, causal, scale);
  const Tensor logarithms = call("aten.logsumexp.default", {scores, Dims{-1}}).toTensor();
  return withStrides(where(eq(logarithms, -kInfinity), 0, logarithms),
                     stridesInOrder(logarithms.sizes(), Dims{0, 2, 1}));
}

Tensors attendFused(const Tensor& query, const Tensor& key, const Tensor& value, double dropout, bool causal,
                    const Tensor& mask, std::optional<double> scale) {
  requireRank(query, 4, "the query");
  requireRank(key, 4, "the key");
  return {attend(query, key, value, mask, dropout, causal, scale, true),
          logDenominators(query, key, mask, causal, scale)};
}

/// The result and the attention weights, which are the attention of the identity matrix.
Tensors attendWithWeights(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                          double dropout, bool causal, Ignored /*dropoutMask*/, std::optional<double> scale,
                          bool grouped) {
  // Unlike the other forms, this one adds even a boolean mask.
  const Tensor bias = mask.defined() && mask.dtype() == DType::Bool ? convert(mask, query.dtype()) : mask;
  const Tensor result = attend(query, key, value, bias, dropout, causal, scale, grouped);
  const Tensor positions = arange(key.size(-2), key.device());
  const Tensor identity = convert(eq(along(positions, 0, 2), positions), key.dtype());
  return {inFormat(result), inFormat(attend(query, key, identity, bias, dropout, causal, scale, grouped))};
}

/// Stands for a seed or an offset, which only dropout's backward pass reads.
Tensor randomState(const Tensor& query) { return prim::full({}, 0, DType::I64, query.device()); }

Tensors attendEfficient(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                        bool wantsDenominators, double dropout, bool causal, std::optional<double> scale) {
  const Tensors fused = attendFused(query, key, value, dropout, causal, bias, scale);
  constexpr int kRowAlignment = 32;
  const Sym rows = wantsDenominators ? ceilDiv(query.size(2), kRowAlignment) * kRowAlignment : 0;
  return {
      withStrides(fused[0], stridesInOrder(fused[0].sizes(), Dims{0, 2, 1, 3})),
      inFormat(padOrCrop(convert(fused[1], DType::F32), {0, 0, 0}, {0, 0, rows - query.size(2)}, kInfinity)),
      randomState(query), randomState(query)};
}

Args attendCudnn(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                 Ignored /*wantsDenominators*/, double dropout, bool causal, Ignored /*wantsDebugMask*/,
                 std::optional<double> scale) {
  const Tensors fused = attendFused(query, key, value, dropout, causal, bias, scale);
  const Tensor denominators = inFormat(unsqueeze(convert(fused[1], DType::F32), -1));
  return {fused[0],           denominators,       Arg(), Arg(), query.size(2), key.size(2),
          randomState(query), randomState(query), Arg()};
}

/// Leaves out the results after the second, which are for dropout and for ragged batches.
Args attendFlash(const Tensor& query, const Tensor& key, const Tensor& value, double dropout, bool causal,
                 Ignored /*wantsDebugMask*/, std::optional<double> scale) {
  // This kernel aligns the mask with the last key, and the others with the first.
  if (causal && query.size(-2) != key.size(-2)) fail("a causal mask needs as many queries as keys");
  const Tensors fused = attendFused(query, key, value, dropout, causal, {}, scale);
  return {withStrides(fused[0], stridesLike(query)),
          inFormat(convert(fused[1], DType::F32)),
          Arg(),
          Arg(),
          query.size(2),
          key.size(2),
          Arg(),
          Arg(),
          Arg()};
}

}  // namespace

void addAttentionOperators(OperatorTable& table) {
  table.add(
      "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
      "float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
      attend);
  table.add(
      "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, float "
      "dropout_p=0.0, bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor output, "
      "Tensor logsumexp)",
      attendFused);
  table.add(
      "aten::_scaled_dot_product_attention_math(Tensor query, Tensor key, Tensor value, Tensor? "
      "attn_mask=None, float dropout_p=0.0, bool is_causal=False, Tensor? dropout_mask=None, *, float? "
      "scale=None, bool enable_gqa=False) -> (Tensor, Tensor)",
      attendWithWeights);
  table.add(
      "aten::_scaled_dot_product_efficient_attention(Tensor query, Tensor key, Tensor value, Tensor? "
      "attn_bias, bool compute_log_sumexp, float dropout_p=0.0, bool is_causal=False, *, float? scale=None) "
      "-> (Tensor output, Tensor log_sumexp, Tensor philox_seed, Tensor philox_offset)",
      attendEfficient);
  table.add(
      "aten::_scaled_dot_product_cudnn_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_bias, "
      "bool compute_log_sumexp, float dropout_p=0.0, bool is_causal=False, bool return_debug_mask=False, *, "
      "float? scale=None) -> (Tensor output, Tensor logsumexp, Tensor cum_seq_q, Tensor cum_seq_k, SymInt "
      "max_q, SymInt max_k, Tensor philox_seed, Tensor philox_offset, Tensor debug_attn_mask)",
      attendCudnn);
  table.add(
      "aten::_scaled_dot_product_flash_attention(Tensor query, Tensor key, Tensor value, float "
      "dropout_p=0.0, "
      "bool is_causal=False, bool return_debug_mask=False, *, float? scale=None) -> (Tensor output, Tensor "
      "logsumexp, Tensor cum_seq_q, Tensor cum_seq_k, SymInt max_q, SymInt max_k, Tensor rng_state, Tensor "
      "unused, Tensor debug_attn_mask)",
      attendFlash);
}

}  // namespace ingot::ops
