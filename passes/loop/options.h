// What the loop passes are asked for.
#pragma once

#include "ir/loop/program.h"
#include "ir/loop/target.h"

namespace ingot::loop {

class Calibration;

enum class Quantization : uint8_t { None, Int8, Int4 };
enum class Precision : uint8_t { F32, Bf16 };

struct Options {
  Target target;
  /// How the weights of matrix products and convolutions are stored.
  Quantization quantization = Quantization::None;
  /// What the operands of other products, and of attention, may be rounded to.
  Precision precision = Precision::F32;
  /// Null without samples.
  const Calibration* calibration = nullptr;
  /// Whether weights that fit 16 bits exactly are stored so however many rows use them. Then entry points
  /// with few rows and with many can share them.
  bool alwaysNarrows = false;
  /// Whether each weight leaves resident memory once it is packed.
  bool releasesWeights = false;
  /// The buffers of the artifact's previous program, whose packed weights need not be made again.
  std::vector<Buffer> earlierBuffers;
};

}  // namespace ingot::loop
