// Layer, RMS, group, batch, instance and weight normalization.
#include "ir/ops/families.h"
#include "ir/ops/moments.h"

namespace ingot::ops {
namespace {

/// A tensor with zero mean and unit variance over some dimensions, which the statistics keep with size 1.
struct Standardized {
  Tensor value;
  Tensor mean;
  Tensor variance;
  Tensor inverseDeviation;
};

/// What becomes of values whose squares overflow. Each norm follows PyTorch's.
enum class Overflow : uint8_t { GivesNaN, GivesZero, IsAvoided };

Standardized standardize(const Tensor& input, const Dims& dims, double epsilon,
                         Overflow overflow = Overflow::GivesNaN) {
  requireFloat(input);
  const Tensor x = widen(input);
  const Tensor center = convert(centerOf(x, dims), x.dtype());
  const Tensor centered = x - center;
  const Tensor wide = overflow == Overflow::IsAvoided ? convert(centered, DType::F64) : centered;
  Tensor variance = mean(wide * wide, dims, true);
  if (overflow == Overflow::GivesNaN) variance = where(eq(variance, kInfinity), kNan, variance);
  const Tensor inverse = convert(rsqrt(variance + epsilon), x.dtype());
  return {.value = centered * inverse,
          .mean = center,
          .variance = convert(variance, x.dtype()),
          .inverseDeviation = inverse};
}

/// Either of `weight` and `bias` may be undefined.
Tensor scaleAndShift(Tensor x, const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) x = x * convert(weight, x.dtype());
  return bias.defined() ? x + convert(bias, x.dtype()) : x;
}

/// A vector with one value for each channel, ready to broadcast against `input`.
Tensor perChannel(const Tensor& vector, const Tensor& input, std::string_view role) {
  if (!vector.defined()) return vector;
  requireSizes(vector, {input.size(1)}, role);
  return along(convert(vector, mathType(input.dtype())), 1, input.rank());
}

Tensor scaleChannels(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return scaleAndShift(x, perChannel(weight, x, "the weight"), perChannel(bias, x, "the bias"));
}

/// Half inputs may come with f32 parameters, and the statistics follow those.
Tensor statistic(const Tensor& value, const Tensor& input, const Tensor& weight) {
  return convert(value, weight.defined() ? weight.dtype() : input.dtype());
}

Dims normalizedDims(const Tensor& input, const Shape& sizes, const Tensor& weight, const Tensor& bias) {
  const int64_t count = std::ssize(sizes);
  if (count == 0) fail("normalized_shape must not be empty");
  requireMinRank(input, count);
  requireSizes(input, joined(leadingSizes(input, input.rank() - count), sizes), "the input");
  if (weight.defined()) requireSizes(weight, sizes, "the weight");
  if (bias.defined()) requireSizes(bias, sizes, "the bias");
  return dimRange(-count, 0);
}

Tensors normalizeLayer(const Tensor& input, const Shape& sizes, const Tensor& weight, const Tensor& bias,
                       double epsilon) {
  const Standardized x = standardize(input, normalizedDims(input, sizes, weight, bias), epsilon);
  return {inFormat(convert(scaleAndShift(x.value, weight, bias), input.dtype())),
          statistic(x.mean, input, weight), statistic(x.inverseDeviation, input, weight)};
}

Tensors normalizeRms(const Tensor& input, const Shape& sizes, const Tensor& weight,
                     std::optional<double> epsilon) {
  requireFloat(input);
  const Tensor x = widen(input);
  const double smallest = x.dtype() == DType::F64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon();
  const Tensor inverse =
      rsqrt(mean(x * x, normalizedDims(input, sizes, weight, {}), true) + epsilon.value_or(smallest));
  return {inFormat(convert(scaleAndShift(x * inverse, weight, {}), input.dtype()), suggestedFormat(input)),
          inverse};
}

Tensors normalizeGroups(const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias,
                        double epsilon) {
  requireMinRank(input, 2);
  if (groups < 1) fail("the number of groups must be positive but is {}", groups);
  require(isEqual(mod(input.size(1), groups), 0), "the {} channels cannot be split into {} groups",
          input.size(1).str(), groups);
  const Shape perGroup = {input.size(0), groups};
  const Shape grouped =
      joined(joined(perGroup, {floorDiv(input.size(1), groups)}), trailingSizes(input, input.rank() - 2));
  const Standardized x = standardize(reshaped(input, grouped), dimRange(2, input.rank() + 1), epsilon);
  const Tensor result = convert(scaleChannels(reshaped(x.value, input.sizes()), weight, bias), input.dtype());
  return {inFormat(result, suggestedFormat(input)), statistic(reshaped(x.mean, perGroup), input, weight),
          statistic(reshaped(x.inverseDeviation, perGroup), input, weight)};
}

/// The arguments that batch and instance normalization share.
struct ChannelNorm {
  Tensor input;
  Tensor weight;
  Tensor bias;
  Tensor runningMean;
  Tensor runningVariance;
  double momentum = 0;
  double epsilon = 0;

  Tensor finished(const Tensor& result) const {
    return inFormat(convert(result, input.dtype()), suggestedFormat(input));
  }

  Tensors withRunningStatistics() const {
    requireMinRank(input, 2);
    requireFloat(input);
    if (!runningMean.defined() || !runningVariance.defined())
      fail("running_mean and running_var must be given in evaluation mode");
    const Tensor inverse = rsqrt(perChannel(runningVariance, input, "running_var") + epsilon);
    const Tensor scale = scaleAndShift(inverse, perChannel(weight, input, "the weight"), {});
    const Tensor shift = scaleAndShift(-perChannel(runningMean, input, "running_mean"), scale,
                                       perChannel(bias, input, "the bias"));
    const auto unused = [&] { return prim::full({0}, 0, runningMean.dtype(), input.device()); };
    return {finished((widen(input) * scale) + shift), unused(), unused()};
  }

  /// Also moves the running statistics, where there are any, towards the input's.
  Tensors withInputStatistics(bool acrossBatch) const {
    requireMinRank(input, 2);
    Dims dims = dimRange(2, input.rank());
    if (acrossBatch) dims.insert(dims.begin(), 0);
    if (dims.empty())
      fail("instance normalization needs a spatial dimension but got sizes {}", toString(input.sizes()));
    const Standardized x =
        standardize(input, dims, epsilon, acrossBatch ? Overflow::IsAvoided : Overflow::GivesZero);
    const Tensor result = finished(scaleChannels(x.value, weight, bias));
    const Sym count = product(sizesAt(input, dims));
    update(runningMean, x.mean);
    update(runningVariance, x.variance * count / (count - 1));
    return {result, statistic(flatten(x.mean), input, weight),
            statistic(flatten(x.inverseDeviation), input, weight)};
  }

  void update(const Tensor& running, const Tensor& observed) const {
    if (!running.defined()) return;
    const Tensor latest = mean(flatten(observed, 1), {0});
    prim::write(running, convert((widen(running) * (1 - momentum)) + (latest * momentum), running.dtype()));
  }
};

Tensors normalizeBatch(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Tensor& runningMean, const Tensor& runningVariance, bool training,
                       double momentum, double epsilon) {
  const ChannelNorm norm{input, weight, bias, runningMean, runningVariance, momentum, epsilon};
  if (input.rank() == 1 && input.numel() == 0) return {fresh(input), fresh(input), fresh(input)};
  return training ? norm.withInputStatistics(true) : norm.withRunningStatistics();
}

Tensors normalizeBatchFunctional(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                 const Tensor& runningMean, const Tensor& runningVariance, bool training,
                                 double momentum, double epsilon) {
  const Tensor newMean = fresh(runningMean);
  const Tensor newVariance = fresh(runningVariance);
  Tensors results = normalizeBatch(input, weight, bias, newMean, newVariance, training, momentum, epsilon);
  results.insert(results.end(), {newMean, newVariance});
  return results;
}

Tensors normalizeWeight(const Tensor& direction, const Tensor& magnitude, int64_t dim) {
  Dims dims = dimRange(0, direction.rank());
  if (dim != -1) std::erase(dims, wrapDim(dim, direction.rank()));
  const Tensor v = widen(direction);
  const Tensor norm = dims.empty() ? abs(v) : sqrt(sum(v * v, dims, true));
  return {convert(v * (widen(magnitude) / norm), direction.dtype()), norm};
}

/// With a fourth result, the work space that only cuDNN uses.
template <bool kTraining>
Tensors normalizeBatchWithReserve(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                  const Tensor& runningMean, const Tensor& runningVariance, double momentum,
                                  double epsilon) {
  Tensors results =
      normalizeBatch(input, weight, bias, runningMean, runningVariance, kTraining, momentum, epsilon);
  results.push_back(prim::full({0}, 0, DType::U8, input.device()));
  return results;
}

void addChannelNorms(OperatorTable& table) {
  table.add(
      "aten::native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
      "running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      normalizeBatch);
  table.add(
      "aten::_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, "
      "Tensor(b!) running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      normalizeBatch);
  table.add(
      "aten::_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor "
      "running_mean, Tensor running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, "
      "Tensor, Tensor running_mean_out, Tensor running_var_out)",
      normalizeBatchFunctional);
  table.add(
      "aten::_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor "
      "running_mean, Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& center,
         const Tensor& variance, double momentum, double epsilon) {
        return normalizeBatch(x, weight, bias, center, variance, false, momentum, epsilon);
      });
  table.add(
      "aten::_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool training, "
      "float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, bool training, double momentum,
         double epsilon) { return normalizeBatch(x, weight, bias, {}, {}, training, momentum, epsilon); });
  table.add(
      "aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
      "running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& center,
         const Tensor& variance, bool training, double momentum, double epsilon, Ignored /*cudnn*/) {
        return normalizeBatch(x, weight, bias, center, variance, training, momentum, epsilon)[0];
      });
  table.add(
      "aten::cudnn_batch_norm(Tensor input, Tensor weight, Tensor? bias, Tensor? running_mean, Tensor? "
      "running_var, bool training, float exponential_average_factor, float epsilon) -> (Tensor, Tensor, "
      "Tensor, "
      "Tensor)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& center,
         const Tensor& variance, bool training, double momentum, double epsilon) {
        if (training) fail("only evaluation mode is supported");
        const Tensor unused = prim::full({0}, 0, weight.dtype(), x.device());
        return Tensors{normalizeBatch(x, weight, bias, center, variance, false, momentum, epsilon)[0], unused,
                       unused, prim::full({0}, 0, DType::U8, x.device())};
      });
  table.add(
      "aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
      "running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& center,
         const Tensor& variance, bool useInput, double momentum, double epsilon, Ignored /*cudnn*/) {
        const ChannelNorm norm{x, weight, bias, center, variance, momentum, epsilon};
        return inFormat((useInput ? norm.withInputStatistics(false) : norm.withRunningStatistics())[0]);
      });
}

}  // namespace

void addNormalizationOperators(OperatorTable& table) {
  table.add(
      "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float "
      "eps) -> (Tensor, Tensor, Tensor)",
      normalizeLayer);
  table.add(
      "aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-05, bool cudnn_enable=True) -> Tensor",
      [](const Tensor& x, const Shape& sizes, const Tensor& weight, const Tensor& bias, double epsilon,
         Ignored /*cudnn*/) { return normalizeLayer(x, sizes, weight, bias, epsilon)[0]; });
  table.add(
      "aten::_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps) -> (Tensor, "
      "Tensor)",
      normalizeRms);
  table.add(
      "aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> "
      "Tensor",
      [](const Tensor& x, const Shape& sizes, const Tensor& weight, std::optional<double> epsilon) {
        return normalizeRms(x, sizes, weight, epsilon)[0];
      });
  table.add(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, "
      "int group, float eps) -> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, Ignored /*batch*/, Ignored /*channels*/,
         Ignored /*area*/, int64_t groups,
         double epsilon) { return normalizeGroups(x, groups, weight, bias, epsilon); });
  table.add(
      "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float "
      "eps=1e-05, bool cudnn_enabled=True) -> Tensor",
      [](const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias, double epsilon,
         Ignored /*cudnn*/) { return normalizeGroups(x, groups, weight, bias, epsilon)[0]; });
  addChannelNorms(table);
  table.add("aten::_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)",
            normalizeWeight);
  table.add("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor",
            [](const Tensor& v, const Tensor& g, int64_t dim) { return normalizeWeight(v, g, dim)[0]; });
  table.add(
      "aten::_batch_norm_with_update(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, "
      "Tensor(b!) running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor)",
      normalizeBatchWithReserve<true>);
  table.add(
      "aten::_batch_norm_no_update(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
      "running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor)",
      normalizeBatchWithReserve<false>);
}

}  // namespace ingot::ops
