// The operators that only backward graphs call. Each gives the gradient of its forward operator's input.
#include <cmath>
#include <numbers>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

using Mask = std::vector<bool>;
using Slope = Tensor (*)(const Tensor& gradient, const Tensor& x);

void addPointwise(OperatorTable& table, std::string_view name, std::string_view operand, Slope slope) {
  table.addUntyped(fmt::format("aten::{}_backward(Tensor grad_output, Tensor {}) -> Tensor", name, operand),
                   [slope](const Args& args) {
                     const Tensor gradient = args.front().toTensor();
                     return convert(slope(widen(gradient), widen(args.back().toTensor())), gradient.dtype());
                   });
}

Tensor geluBackward(const Tensor& gradient, const Tensor& given, const std::string& approximation) {
  using std::numbers::pi;
  const Tensor x = widen(given);
  Tensor slope;
  if (approximation == "tanh") {
    const Tensor curve = tanh((x + (x * x * x * 0.044715)) * std::sqrt(2 / pi));
    slope = ((curve + 1) + (x * (1 - (curve * curve)) * (1 + (x * x * (3 * 0.044715))) * std::sqrt(2 / pi))) *
            0.5;
  } else {
    slope = ((erf(x * std::sqrt(0.5)) + 1) * 0.5) + (x * exp(x * x * -0.5) * std::sqrt(0.5 / pi));
  }
  return convert(widen(gradient) * slope, gradient.dtype());
}

Tensor summed(const Tensor& x, const Dims& dims) { return dims.empty() ? x : sum(x, dims); }

Tensors wanted(Tensors gradients, const Mask& mask, const std::vector<DType>& types) {
  if (mask.size() != gradients.size()) fail("the output mask must have {} values", gradients.size());
  for (size_t i = 0; i < mask.size(); ++i)
    gradients[i] = mask[i] ? fresh(convert(gradients[i], types[i]), MemoryFormat::Contiguous) : Tensor();
  return gradients;
}

/// Of `x` normalized by its own moments over `dims`. `unit` is the normalized value.
Tensor throughMoments(const Tensor& gradient, const Tensor& unit, const Tensor& inverseDeviation,
                      const Dims& dims) {
  return (gradient - mean(gradient, dims, true) - (unit * mean(gradient * unit, dims, true))) *
         inverseDeviation;
}

Tensors layerNormBackward(const Tensor& given, const Tensor& x, const Shape& sizes, const Tensor& center,
                          const Tensor& inverseDeviation, const Tensor& weight, Ignored /*bias*/,
                          const Mask& mask) {
  const int64_t first = x.rank() - std::ssize(sizes);
  const Tensor gradient = widen(given);
  const Tensor unit = (widen(x) - center) * inverseDeviation;
  const DType type = weight.defined() ? weight.dtype() : x.dtype();
  return wanted({throughMoments(weight.defined() ? gradient * weight : gradient, unit, inverseDeviation,
                                dimRange(first, x.rank())),
                 summed(gradient * unit, dimRange(0, first)), summed(gradient, dimRange(0, first))},
                mask, {x.dtype(), type, type});
}

Tensors batchNormBackward(const Tensor& given, const Tensor& x, const Tensor& weight,
                          const Tensor& runningMean, const Tensor& runningVariance, const Tensor& savedMean,
                          const Tensor& savedInverse, bool trains, double epsilon, const Mask& mask) {
  requireMinRank(x, 2);
  if (!(trains ? savedMean : runningMean).defined() || !(trains ? savedInverse : runningVariance).defined())
    fail("the mean or the variance is missing");
  const auto channels = [&](const Tensor& vector) { return along(widen(vector), 1, x.rank()); };
  Dims dims = dimRange(1, x.rank());
  dims[0] = 0;
  const Tensor gradient = widen(given);
  const Tensor inverse = trains ? channels(savedInverse) : rsqrt(channels(runningVariance) + epsilon);
  const Tensor unit = (widen(x) - channels(trains ? savedMean : runningMean)) * inverse;
  const Tensor scaled = weight.defined() ? gradient * channels(weight) : gradient;
  const DType type = weight.defined() ? weight.dtype() : x.dtype();
  return wanted({trains ? throughMoments(scaled, unit, inverse, dims) : scaled * inverse,
                 sum(gradient * unit, dims), sum(gradient, dims)},
                mask, {x.dtype(), type, type});
}

Tensors groupNormBackward(const Tensor& given, const Tensor& x, const Tensor& center,
                          const Tensor& inverseDeviation, const Tensor& weight, const Sym& batch,
                          const Sym& channels, const Sym& area, int64_t groups, const Mask& mask) {
  const Shape sizes = {batch, groups, floorDiv(channels, groups), area};
  const Tensor gradient = reshape(widen(given), sizes);
  const Tensor inverse = reshape(inverseDeviation, {batch, groups, 1, 1});
  const Tensor unit = (reshape(widen(x), sizes) - reshape(center, inverse.sizes())) * inverse;
  const Tensor scaled = weight.defined() ? gradient * reshape(weight, {groups, sizes[2], 1}) : gradient;
  const DType type = weight.defined() ? weight.dtype() : x.dtype();
  return wanted({reshape(throughMoments(scaled, unit, inverse, {2, 3}), x.sizes()),
                 flatten(sum(gradient * unit, {0, 3})), flatten(sum(gradient, {0, 3}))},
                mask, {x.dtype(), type, type});
}

Tensors convolutionBackward(const Tensor& gradient, const Tensor& x, const Tensor& weight,
                            Ignored /*biasSizes*/, const Dims& givenStride, const Dims& givenPadding,
                            const Dims& givenDilation, bool transposed, Ignored /*outputPadding*/,
                            int64_t groups, const Mask& mask) {
  requireMinRank(weight, 3, "the weight");
  requireRank(x, weight.rank());
  const int64_t count = x.rank() - 2;
  const Dims stride = perDimension(givenStride, count, "the stride");
  const Dims padding = perDimension(givenPadding, count, "the padding");
  const Dims dilation = perDimension(givenDilation, count, "the dilation");
  const auto convolve = [&](const Tensor& a, const Tensor& b, const Dims& step, const Dims& spread,
                            bool spreads, const Shape& sizes) {
    // A transposed convolution gives every size up to a stride more than the least.
    Dims extra = step;
    for (int64_t& each : extra) each = spreads ? each - 1 : 0;
    Tensor result =
        call("aten.convolution.default", {a, b, Arg(), step, padding, spread, spreads, extra, groups})
            .toTensor();
    for (int64_t dim = 2; dim < result.rank(); ++dim) result = narrow(result, dim, 0, sizes[dim]);
    return result;
  };
  // The weight's gradient is a convolution in which the batch takes the place of each group's channels.
  const Tensor& large = transposed ? gradient : x;
  const Shape planes = trailingSizes(large, count);
  const Sym width = floorDiv(large.size(1), groups);
  const Tensor byChannel =
      reshape(transpose(reshape(large, joined({large.size(0), groups, width}, planes)), 0, 2),
              joined({width, groups * large.size(0)}, planes));
  Dims others = dimRange(1, x.rank());
  others[0] = 0;
  const auto needs = [&](size_t i) { return i < mask.size() && mask[i]; };
  return wanted({needs(0) ? convolve(gradient, weight, stride, dilation, !transposed, x.sizes()) : Tensor(),
                 needs(1) ? transpose(convolve(byChannel, transpose(transposed ? x : gradient, 0, 1),
                                               dilation, stride, false, weight.sizes()),
                                      0, 1)
                          : Tensor(),
                 sum(gradient, others)},
                mask, {x.dtype(), weight.dtype(), weight.dtype()});
}

Tensor zerosFor(const Tensor& gradient, const Shape& sizes) {
  return prim::full(sizes, 0, gradient.dtype(), gradient.device());
}

Tensor embeddingBackward(const Tensor& gradient, const Tensor& given, const Sym& rows, const Sym& padding,
                         bool scalesByFrequency) {
  if (scalesByFrequency) fail("scale_grad_by_freq is not supported");
  const Tensor indices = convert(reshape(given, {given.numel()}), DType::I64);
  const Tensor kept =
      where(unsqueeze(eq(indices, padding), 1), 0, reshape(gradient, {given.numel(), gradient.size(-1)}));
  return call("aten.index_add.default", {zerosFor(gradient, {rows, gradient.size(-1)}), 0, indices, kept})
      .toTensor();
}

Tensor maxPoolBackward(const Tensor& gradient, const Tensor& x, Ignored /*kernel*/, Ignored /*stride*/,
                       Ignored /*padding*/, Ignored /*dilation*/, Ignored /*ceils*/, const Tensor& indices) {
  const Tensor zeros = flatten(zerosFor(gradient, x.sizes()), -2);
  return reshape(
      call("aten.scatter_add.default", {zeros, -1, flatten(indices, -2), flatten(gradient, -2)}).toTensor(),
      x.sizes());
}

/// Spreads each window's share over its elements, as a transposed convolution with a kernel of ones does.
Tensor averagePoolBackward(const Tensor& gradient, const Tensor& x, const Dims& givenKernel,
                           const Dims& givenStride, const Dims& givenPadding, bool ceils, bool countsPadding,
                           const Arg& divisor) {
  const Dims kernel = perDimension(givenKernel, 2, "the kernel size");
  const Dims stride = givenStride.empty() ? kernel : perDimension(givenStride, 2, "the stride");
  const Dims padding = perDimension(givenPadding, 2, "the padding");
  const Tensor plane = prim::full(joined({1}, trailingSizes(x, 2)), 1, mathType(x.dtype()), x.device());
  const auto pooled = [&](const Arg& by) {
    return call("aten.avg_pool2d.default", {plane, kernel, stride, padding, ceils, countsPadding, by})
        .toTensor();
  };
  const Tensor shares = widen(gradient) * (pooled(divisor) / pooled(1));
  const Tensor planes =
      reshaped(shares, joined({product(leadingSizes(x, x.rank() - 2)), 1}, trailingSizes(gradient, 2)));
  const Tensor ones = prim::full({1, 1, kernel[0], kernel[1]}, 1, planes.dtype(), x.device());
  const Tensor spread = call("aten.conv_transpose2d.input", {planes, ones, Arg(), stride}).toTensor();
  const Shape after = {0, 0, x.size(-2) + padding[0] - spread.size(2),
                       x.size(-1) + padding[1] - spread.size(3)};
  return inFormat(
      convert(reshaped(padOrCrop(spread, {0, 0, -padding[0], -padding[1]}, after, 0), x.sizes()), x.dtype()));
}

Tensor adaptivePoolBackward(const Tensor& gradient, const Tensor& x) {
  const auto shares = [&](int64_t dim) {
    const Tensor windows = along(arange(gradient.size(dim), x.device()), 0, 2);
    const Tensor places = arange(x.size(dim), x.device());
    const Tensor first = floorDivide(windows * x.size(dim), gradient.size(dim));
    const Tensor end =
        floorDivide(((windows + 1) * x.size(dim)) + (gradient.size(dim) - 1), gradient.size(dim));
    return convert(ge(places, first) & lt(places, end), mathType(x.dtype())) / (end - first);
  };
  return convert(
      prim::exactMatmul(transpose(shares(-2), 0, 1), prim::exactMatmul(widen(gradient), shares(-1))),
      x.dtype());
}

constexpr int64_t kNoReduction = 0;
constexpr int64_t kMean = 1;

Tensor likelihoodBackward(const Tensor& gradient, const Tensor& x, const Tensor& target, const Tensor& weight,
                          int64_t reduction, const Sym& ignored, const Tensor& totalWeight) {
  const int64_t classes = x.rank() == 1 ? 0 : 1;
  const Tensor chosen = unsqueeze(target, classes);
  Tensor slope = reduction == kNoReduction ? -unsqueeze(gradient, classes)
                 : reduction == kMean      ? -gradient / totalWeight
                                           : -gradient;
  if (weight.defined()) slope = slope * along(weight, classes, x.rank());
  return where(eq(coordinate(x, classes), chosen) & ne(chosen, ignored), slope, 0);
}

Tensors attentionBackward(const Tensor& given, const Tensor& query, const Tensor& key, const Tensor& value,
                          const Tensor& result, const Tensor& logDenominators, double dropout, bool causal,
                          const Tensor& mask, std::optional<double> givenScale) {
  if (dropout != 0) fail("dropout is not supported");
  requireRank(query, 4, "the query");
  const Sym repeats = floorDiv(query.size(1), key.size(1));
  const auto forEachHead = [&](const Tensor& x) {
    return flatten(expand(unsqueeze(widen(x), 2), {-1, -1, repeats, -1, -1}), 1, 2);
  };
  const auto forEachGroup = [&](const Tensor& x) {
    return sum(reshape(x, {x.size(0), key.size(1), repeats, x.size(2), x.size(3)}), {2});
  };
  const double scale = givenScale ? *givenScale : 1 / std::sqrt(static_cast<double>(query.size(-1).value()));
  const Tensor gradient = widen(given);
  Tensor scores = matmul(widen(query), transpose(forEachHead(key), -2, -1)) * scale;
  if (mask.defined()) scores = scores + mask;
  if (causal) scores = where(le(coordinate(scores, -1), coordinate(scores, -2)), scores, -kInfinity);
  const Tensor weights = exp(scores - unsqueeze(logDenominators, -1));
  const Tensor ofScores =
      weights *
      (matmul(gradient, transpose(forEachHead(value), -2, -1)) - sum(gradient * result, {-1}, true)) * scale;
  return wanted(
      {matmul(ofScores, forEachHead(key)), forEachGroup(matmul(transpose(ofScores, -2, -1), widen(query))),
       forEachGroup(matmul(transpose(weights, -2, -1), gradient))},
      {true, true, true}, {query.dtype(), key.dtype(), value.dtype()});
}

void addActivations(OperatorTable& table) {
  addPointwise(table, "sigmoid", "output", [](const Tensor& g, const Tensor& y) { return g * (1 - y) * y; });
  addPointwise(table, "tanh", "output", [](const Tensor& g, const Tensor& y) { return g * (1 - (y * y)); });
  addPointwise(table, "silu", "self", [](const Tensor& g, const Tensor& x) {
    return g * sigmoid(x) * (1 + (x * (1 - sigmoid(x))));
  });
  addPointwise(table, "hardsigmoid", "self",
               [](const Tensor& g, const Tensor& x) { return where(lt(abs(x), 3), g / 6, 0); });
  addPointwise(table, "hardswish", "self", [](const Tensor& g, const Tensor& x) {
    return where(le(x, -3), 0, where(lt(x, 3), g * ((x / 3) + 0.5), g));
  });
  table.add("aten::gelu_backward(Tensor grad_output, Tensor self, *, str approximate=\"none\") -> Tensor",
            geluBackward);
  table.add("aten::threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor",
            [](const Tensor& g, const Tensor& x, const Scalar& limit) { return where(le(x, limit), 0, g); });
  table.add(
      "aten::hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar max_val) -> Tensor",
      [](const Tensor& g, const Tensor& x, const Scalar& low, const Scalar& high) {
        return where(le(x, low) | ge(x, high), 0, g);
      });
  table.add(
      "aten::leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, bool "
      "self_is_result) -> Tensor",
      [](const Tensor& g, const Tensor& x, const Scalar& slope, Ignored) {
        return where(gt(x, 0), g, g * slope);
      });
  table.add("aten::native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor",
            [](const Tensor& g, const Tensor& mask, double scale) { return g * mask * scale; });
  table.add(
      "aten::_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> "
      "Tensor",
      [](const Tensor& g, const Tensor& y, int64_t dim, DType type) {
        return inFormat(convert(widen(y) * (widen(g) - sum(widen(g) * y, {dim}, true)), type));
      });
  table.add(
      "aten::_log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) "
      "-> Tensor",
      [](const Tensor& g, const Tensor& y, int64_t dim, DType type) {
        return inFormat(convert(widen(g) - (exp(widen(y)) * sum(widen(g), {dim}, true)), type));
      });
}

}  // namespace

void addBackwardOperators(OperatorTable& table) {
  addActivations(table);
  table.add(
      "aten::avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] "
      "padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor",
      averagePoolBackward);
  table.add("aten::_adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor",
            adaptivePoolBackward);
  table.add(
      "aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor "
      "mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
      layerNormBackward);
  table.add(
      "aten::native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, "
      "Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, bool train, float eps, bool[3] "
      "output_mask) -> (Tensor, Tensor, Tensor)",
      batchNormBackward);
  table.add(
      "aten::native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? "
      "weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
      groupNormBackward);
  table.add(
      "aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, "
      "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, "
      "SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
      convolutionBackward);
  table.add(
      "aten::embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, SymInt "
      "padding_idx, bool scale_grad_by_freq) -> Tensor",
      embeddingBackward);
  table.add(
      "aten::max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] "
      "stride, int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor",
      maxPoolBackward);
  table.add(
      "aten::nll_loss_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight, int "
      "reduction, SymInt ignore_index, Tensor total_weight) -> Tensor",
      likelihoodBackward);
  table.add(
      "aten::mse_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction) -> Tensor",
      [](const Tensor& g, const Tensor& x, const Tensor& target, int64_t reduction) {
        return (x - target) * g * 2 / (reduction == kMean ? x.numel() : 1);
      });
  table.add(
      "aten::_scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, Tensor key, "
      "Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, *, Tensor? "
      "attn_mask=None, float? scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor grad_value)",
      attentionBackward);
  table.add(
      "aten::select_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt index) -> Tensor",
      [](const Tensor& g, const Shape& sizes, const Arg& dim, const Arg& index) {
        return call("aten.select_scatter.default", {zerosFor(g, sizes), g, dim, index});
      });
  table.add(
      "aten::slice_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt start, SymInt end, "
      "SymInt step) -> Tensor",
      [](const Tensor& g, const Shape& sizes, const Arg& dim, const Arg& start, const Arg& end,
         const Arg& step) {
        return call("aten.slice_scatter.default", {zerosFor(g, sizes), g, dim, start, end, step});
      });
}

}  // namespace ingot::ops
