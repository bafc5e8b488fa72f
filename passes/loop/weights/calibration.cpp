// A rounding error is taken to be uniform and independent of all others. A layer's error then follows from
// sums over its channels, without running it.
#include "passes/loop/weights/calibration.h"

#include <algorithm>
#include <cmath>

#include "ir/kernels/elements.h"
#include "ir/primitives/primitives.h"
#include "ir/support/error.h"

namespace ingot::loop {
namespace {

/// A quicker scaling is taken if a layer's error stays below this share of its result's deviation.
constexpr double kGoodError = 0.02;
/// Errors add up, so a model with more layers than this allows each of them less.
constexpr double kShallow = 60;
/// Later windows and pooling average a convolution's errors away.
constexpr double kGoodImageError = 0.06;
/// Beyond this, the layer is not quantized.
constexpr double kWorstError = 0.12;
/// Smoothing lets a channel that the samples underrate saturate sooner, so it must gain at least this.
constexpr double kWorthSmoothing = 0.8;
/// A layer whose error is not good still gives up a bit of its weights if the error grows no more than this.
constexpr double kBearableGrowth = 1.25;
constexpr double kSteps = 255;
constexpr size_t kMostRows = 256;
constexpr int64_t kRowsFromSample = 32;
constexpr int64_t kMostColumns = 128;

double varianceOfRounding(double step) { return step * step / 12; }

/// Evenly spaced columns of a weight.
struct Columns {
  explicit Columns(const Tensor& weight)
      : channels(weight.size(1).value()),
        taps(product(std::span(weight.sizes()).subspan(2)).value()),
        energies(channels),
        largest(channels) {
    const int64_t spacing = ceilDiv(weight.size(0), kMostColumns).value();
    values = kernels::readAll<double>(prim::slice(weight, 0, 0, ceilDiv(weight.size(0), spacing), spacing));
    for (size_t i = 0; i < values.size(); ++i) {
      energies[channelOf(i)] += values[i] * values[i];
      largest[channelOf(i)] = std::max(largest[channelOf(i)], std::abs(values[i]));
    }
  }

  size_t channelOf(size_t position) const { return position / taps % channels; }

  size_t channels;
  size_t taps;
  std::vector<double> values;
  std::vector<double> energies;
  std::vector<double> largest;
};

/// Keeps a channel that looks dead from getting a huge factor.
void raiseSmallest(std::vector<double>& values, double spread = 256) {
  const double floor = std::max(std::ranges::max(values) / spread, 0x1p-40);
  for (double& value : values) value = std::max(value, floor);
}

}  // namespace

class InputStatistics::Estimator {
 public:
  Estimator(const InputStatistics& seen, const std::vector<Tensor>& weights)
      : seen_(seen), channels_(seen.sums_.size()), weights_(weights.begin(), weights.end()) {}

  /// The share `strength` of each channel's range moves to the weights.
  std::vector<float> smoothing(double strength, Scaling scaling) const {
    std::vector<double> inputs(channels_);
    std::vector<double> weights(channels_);
    for (size_t k = 0; k < channels_; ++k) {
      inputs[k] = std::max(-seen_.least_[k], seen_.most_[k]);
      for (const Columns& columns : weights_) weights[k] = std::max(weights[k], columns.largest[k]);
    }
    // A channel that is quiet in the samples may detect something that they lack, and a fixed scale would
    // clamp it.
    if (scaling == Scaling::Fixed) raiseSmallest(inputs, 2);
    raiseSmallest(inputs);
    raiseSmallest(weights);
    std::vector<float> factors;
    for (size_t k = 0; k < channels_; ++k)
      factors.push_back(
          static_cast<float>(std::pow(weights[k], 1 - strength) / std::pow(inputs[k], strength)));
    return factors;
  }

  /// The least and the most of all channels, with zero between them.
  std::pair<double, double> range(std::span<const float> least, std::span<const float> most,
                                  const InputPlan& plan) const {
    std::pair<double, double> range;
    for (size_t k = 0; k < channels_; ++k)
      range = {std::min(range.first, least[k] * factor(plan, k)),
               std::max(range.second, most[k] * factor(plan, k))};
    return range;
  }

  /// The largest among the weights, as a share of the result's deviation.
  double error(const InputPlan& plan) const {
    const std::vector<double> noises = inputNoises(plan);
    double worst = 0;
    for (const Columns& columns : weights_) {
      double signal = 0;
      double noise = 0;
      double power = 0;
      for (size_t k = 0; k < channels_; ++k) {
        signal += columns.energies[k] * variance(k);
        noise += columns.energies[k] * noises[k] / std::pow(factor(plan, k), 2);
        power += variance(k) * std::pow(factor(plan, k), 2) * static_cast<double>(columns.taps);
      }
      const size_t length = channels_ * columns.taps;
      for (size_t first = 0; plan.scaling != Scaling::Groups && first < columns.values.size();
           first += length) {
        double largest = 0;
        for (size_t i = first; i < first + length; ++i)
          largest = std::max(largest, std::abs(columns.values[i]) / factor(plan, columns.channelOf(i)));
        noise += varianceOfRounding(std::ldexp(2 * largest, plan.spareBits) / kSteps) * power;
      }
      if (noise > 0) worst = std::max(worst, std::sqrt(noise / signal));
    }
    return worst;
  }

 private:
  static double factor(const InputPlan& plan, size_t channel) {
    return plan.smoothing.empty() ? 1 : plan.smoothing[channel];
  }

  double variance(size_t channel) const {
    const auto count = static_cast<double>(seen_.count_);
    return std::max((seen_.squares_[channel] / count) - std::pow(seen_.sums_[channel] / count, 2), 0.0);
  }

  std::vector<double> inputNoises(const InputPlan& plan) const {
    std::vector<double> noises(channels_);
    const auto add = [&](std::span<const float> least, std::span<const float> most, double share) {
      const auto [low, high] = range(least, most, plan);
      for (size_t first = 0; first < channels_; first += kGroupLength) {
        const size_t end = std::min(first + kGroupLength, channels_);
        double largest = 0;
        for (size_t k = first; k < end; ++k) largest = std::max(largest, std::abs(most[k]) * factor(plan, k));
        const double step = (plan.scaling == Scaling::Groups ? 2 * largest : high - low) / kSteps;
        for (size_t k = first; k < end; ++k) noises[k] += share * varianceOfRounding(step);
      }
    };
    if (plan.scaling == Scaling::Fixed) {
      add(seen_.least_, seen_.most_, 1);
    } else {
      for (const std::vector<float>& row : seen_.rows_)
        add(row, row, 1 / static_cast<double>(seen_.rows_.size()));
    }
    return noises;
  }

  const InputStatistics& seen_;
  size_t channels_;
  std::vector<Columns> weights_;
};

void InputStatistics::add(const Tensor& values, size_t channelDim) {
  if (values.numel() == 0) return;
  const size_t channels = values.sizes()[channelDim].value();
  const int64_t inner = product(std::span(values.sizes()).subspan(channelDim + 1)).value();
  const int64_t outer = product(std::span(values.sizes()).first(channelDim)).value();
  least_.resize(channels);
  most_.resize(channels);
  sums_.resize(channels);
  squares_.resize(channels);
  const float* value = values.data<const float>();
  for (int64_t row = 0; row < outer; ++row) {
    if (inner == 1 && rows_.size() < kMostRows && row % ceilDiv(outer, kRowsFromSample).value() == 0)
      rows_.emplace_back(value, value + channels);
    for (size_t k = 0; k < channels; ++k) {
      for (const float each : std::span(std::exchange(value, value + inner), inner)) {
        least_[k] = std::min(least_[k], each);
        most_[k] = std::max(most_[k], each);
        sums_[k] += each;
        squares_[k] += static_cast<double>(each) * each;
      }
    }
  }
  count_ += outer * inner;
  if (!std::ranges::all_of(squares_, [](double total) { return std::isfinite(total); }))
    fail("it holds an infinity or NaN");
}

InputPlan InputStatistics::plan(const std::vector<Tensor>& weights, bool isImage, Quantization quantization,
                                size_t layers) const {
  const double good = kGoodError * std::min(1.0, kShallow / static_cast<double>(layers));
  const Estimator estimator(*this, weights);
  std::vector<Scaling> choices = {Scaling::Fixed};
  if (!isImage) choices.push_back(Scaling::Rows);
  if (!isImage && sums_.size() % kGroupLength == 0) {
    // Four bits have groups whatever the activations are like.
    if (quantization == Quantization::Int4) choices.clear();
    choices.push_back(Scaling::Groups);
  }
  InputPlan best;
  double error = 0;
  for (const Scaling scaling : choices) {
    best = {.scaling = scaling};
    error = estimator.error(best);
    const double needed = kWorthSmoothing * error;
    for (const double strength : {0.5, 0.7}) {
      if (weights.empty() || choices.front() == Scaling::Groups) break;
      InputPlan smooth{.scaling = scaling, .smoothing = estimator.smoothing(strength, scaling)};
      if (const double smaller = estimator.error(smooth); smaller < std::min(error, needed))
        std::tie(best, error) = std::pair(std::move(smooth), smaller);
    }
    if (error <= good) break;
  }
  const auto [low, high] = estimator.range(least_, most_, best);
  best.step = static_cast<float>((high - low) / kSteps);
  // Samples that are all zero say nothing of the range.
  if (!std::isnormal(best.step)) return {.scaling = Scaling::Rows};
  best.zero = INT8_MIN + static_cast<int>(std::lround(-low / best.step));
  if (error > kWorstError) best.scaling = Scaling::None;
  if (weights.empty()) return best;
  // Without VNNI, x86 multiplies bytes at full speed only if sums of two products fit in 16 bits.
  best.spareBits = best.scaling == Scaling::Groups ? 0 : 1;
  if (estimator.error(best) > std::max(isImage ? kGoodImageError : good, kBearableGrowth * error))
    best.spareBits = 0;
  for (const double sum : sums_) best.means.push_back(static_cast<float>(sum / static_cast<double>(count_)));
  return best;
}

const InputPlan* Calibration::find(const Tensor& weight) const {
  const auto found = plans_.find(keyOf(weight));
  return found == plans_.end() ? nullptr : found->second.second.get();
}

}  // namespace ingot::loop
