// The whole layers that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call on their fast path.
#include <cmath>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// Any value but zero hides a key. Of type 1, a matrix has a row for each sequence and not for each query.
Tensor biasOf(const Tensor& mask, std::optional<int64_t> type, DType dtype) {
  if (!mask.defined()) return mask;
  const Tensor bias = pointwise(ScalarOp::Where, {ne(mask, 0), -kInfinity, 0}, dtype);
  return type == 1 && mask.rank() == 2 ? reshaped(bias, {mask.size(0), 1, 1, mask.size(1)})
                                       : withRank(bias, 4);
}

Tensors attendWithHeads(const Tensor& query, const Tensor& key, const Tensor& value, int64_t width,
                        int64_t heads, const Tensor& inWeight, const Tensor& inBias, const Tensor& outWeight,
                        const Tensor& outBias, const Tensor& mask, bool wantsWeights, bool averagesWeights,
                        std::optional<int64_t> maskType) {
  if (heads < 1 || width % heads != 0) fail("{} features do not divide among {} heads", width, heads);
  const int64_t features = width / heads;
  const auto project = [&](const Tensor& x, int64_t part) {
    requireRank(x, 3);
    const Tensor all =
        linear(x, narrow(inWeight, 0, part * width, width), narrow(inBias, 0, part * width, width));
    return transpose(reshaped(all, {x.size(0), x.size(1), heads, features}), 1, 2);
  };
  const Tensor q = project(query, 0);
  const Tensor k = project(key, 1);
  const Tensor bias = biasOf(mask, maskType, q.dtype());
  const double scale = 1 / std::sqrt(static_cast<double>(features));
  const Tensor attended = prim::attention(q, k, project(value, 2), bias, scale, false, {}, false);
  const Tensor result = linear(flatten(transpose(attended, 1, 2), 2), outWeight, outBias);
  if (!wantsWeights) return {result, {}};
  const Tensor scores = matmul(q * scale, transpose(k, -2, -1));
  const Tensor weights = softmax(bias.defined() ? scores + bias : scores, -1);
  return {result, averagesWeights ? mean(weights, {1}) : weights};
}

Tensor encoderLayer(const Tensor& source, int64_t width, int64_t heads, const Tensor& inWeight,
                    const Tensor& inBias, const Tensor& outWeight, const Tensor& outBias, bool usesGelu,
                    bool normalizesFirst, double epsilon, const Tensor& firstGain, const Tensor& firstShift,
                    const Tensor& secondGain, const Tensor& secondShift, const Tensor& upWeight,
                    const Tensor& upBias, const Tensor& downWeight, const Tensor& downBias,
                    const Tensor& mask, std::optional<int64_t> maskType) {
  const auto residual = [&](const Tensor& x, const Tensor& gain, const Tensor& shift, const auto& block) {
    return normalizesFirst ? x + block(layerNorm(x, {width}, gain, shift, epsilon))
                           : layerNorm(x + block(x), {width}, gain, shift, epsilon);
  };
  const Tensor attended = residual(source, firstGain, firstShift, [&](const Tensor& x) {
    return attendWithHeads(x, x, x, width, heads, inWeight, inBias, outWeight, outBias, mask, false, false,
                           maskType)[0];
  });
  return residual(attended, secondGain, secondShift, [&](const Tensor& x) {
    const Tensor hidden = linear(x, upWeight, upBias);
    return linear(usesGelu ? gelu(hidden) : relu(hidden), downWeight, downBias);
  });
}

}  // namespace

void addFusedLayerOperators(OperatorTable& table) {
  table.add(
      "aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int "
      "num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? "
      "mask=None, bool need_weights=True, bool average_attn_weights=True, int? mask_type=None) -> (Tensor, "
      "Tensor)",
      attendWithHeads);
  table.add(
      "aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, "
      "Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, "
      "Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor "
      "ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? "
      "mask_type=None) -> Tensor",
      encoderLayer);
}

}  // namespace ingot::ops
