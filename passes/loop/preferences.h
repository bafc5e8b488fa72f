// What the loop passes need to know of a target. The defaults describe a CPU.
#pragma once

#include <cstdint>
#include <limits>

namespace ingot::loop {

enum class Quantization : uint8_t { None, Int8, Int4 };

struct Preferences {
  /// How the weights of matrix products are stored.
  Quantization quantization = Quantization::None;
  /// Whether products of pairs of 16-bit integers are quicker than those of floats.
  bool multipliesPairs = false;
  /// Whether weights that fit 16 bits exactly are stored so however many rows use them. Then entry points
  /// with few rows and with many can share them.
  bool alwaysNarrows = false;
  /// Whether tiled kernels read their operands in place: as f32 from memory, a contraction's second operand
  /// in panels, and an attention's bias with queries innermost. Otherwise they stage their operands, which
  /// are then plain loads of any layout, perhaps widened from a half type.
  bool readsPanels = true;
  /// Whether to trade multiplications for more passes over memory, as Winograd's method does.
  bool savesMultiplications = true;
  /// Whether layouts and loops are shaped to fit one core's caches.
  bool blocksForCaches = true;
  /// Whether a long reduction to few values is lowered as two. Otherwise its emitter shares it out.
  bool splitsReductions = true;
  /// The attention that the tiled kernel takes. The rest is lowered as plain reductions.
  int64_t fewestTiledQueries = 4;
  int64_t mostTiledFeatures = std::numeric_limits<int64_t>::max();
  /// With fewer rows than `fewRows`, one that is longer than `longRow` is better spread over the machine than
  /// kept in one place.
  int64_t fewRows = 8;
  int64_t longRow = 32768;
};

}  // namespace ingot::loop
