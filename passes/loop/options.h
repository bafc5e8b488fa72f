// What the loop passes are asked for.
#pragma once

#include "ir/loop/target.h"

namespace ingot::loop {

enum class Quantization : uint8_t { None, Int8, Int4 };

struct Options {
  Target target;
  /// How the weights of matrix products are stored.
  Quantization quantization = Quantization::None;
  /// Whether weights that fit 16 bits exactly are stored so however many rows use them. Then entry points
  /// with few rows and with many can share them.
  bool alwaysNarrows = false;
};

}  // namespace ingot::loop
