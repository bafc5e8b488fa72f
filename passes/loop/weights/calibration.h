// What sample inputs show of the activations that each weight is multiplied by, and how to quantize those.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "passes/loop/options.h"

namespace ingot::loop {

/// How activations get their scales, from the quickest to the most accurate.
enum class Scaling : uint8_t {
  /// One for the tensor, known while compiling. The producer then stores 8 bits itself.
  Fixed,
  /// Found in each call: one for each row of a matrix, or each image.
  Rows,
  /// Found in each call: one for each group along the depth.
  Groups,
  /// They stay floats, and so does the weight.
  None
};

/// Each vector has one value for each channel, or is empty.
struct InputPlan {
  Scaling scaling = Scaling::Fixed;
  /// For Fixed: a value is `(level - zero) * step`, with levels from -128 to 127.
  float step = 1;
  int zero = 0;
  /// Of the weights' eight.
  int spareBits = 0;
  /// Multiplies the activations and divides the weights, which evens out outlier channels.
  std::vector<float> smoothing;
  std::vector<float> means;
  /// The sums of the products of each two channels, if they were gathered.
  Tensor gram;
};

/// Gathers what one operand's values are like, channel by channel.
class InputStatistics {
 public:
  /// `values` is contiguous f32. Throws Error if one is not finite.
  void add(const Tensor& values, size_t channelDim);
  /// `weights` are those that multiply the operand, each a view [columns, channels, window...].
  /// The model has `layers` such operands.
  InputPlan plan(const std::vector<Tensor>& weights, bool isImage, Quantization quantization,
                 size_t layers) const;
  bool isEmpty() const { return count_ == 0; }

 private:
  class Estimator;

  int64_t count_ = 0;
  std::vector<float> least_;
  std::vector<float> most_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  /// Some whole rows, where channels are the last dimension.
  std::vector<std::vector<float>> rows_;
};

class Calibration {
 public:
  void set(const Tensor& weight, std::shared_ptr<const InputPlan> plan) {
    plans_[keyOf(weight)] = {weight, std::move(plan)};
  }
  /// Takes any view of the weight that starts where it does. Null if it was not seen.
  const InputPlan* find(const Tensor& weight) const;

 private:
  static const std::byte* keyOf(const Tensor& weight) { return weight.rawData(); }

  std::map<const std::byte*, std::pair<Tensor, std::shared_ptr<const InputPlan>>> plans_;
};

}  // namespace ingot::loop
