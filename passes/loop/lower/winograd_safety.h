// Winograd's method mixes all the pixels of a tile, and multiplies by fractions. These find where a user
// could tell that from the direct sum, by more than its last bits.
#pragma once

#include "passes/loop/lower/lowering.h"

namespace ingot::loop {

inline constexpr int64_t kWinogradWindow = 3;

/// False if the direct method could give exact results: a filter has few bits, as whole numbers do, or many
/// zeros, as a mask does. Also false for weights that are huge or not finite. `filters` is contiguous f32.
bool suitsWinograd(const Tensor& filters);

/// A Bool for each image, row of tiles and column of tiles. It is true where the tile's input holds a NaN or
/// an infinity, or where one window's input is far smaller than another's, as beside a marker or a blank
/// region.
Lowered findUnsafeTiles(Lowering& lowering, const Lowered& input, const Tensor& filters, int64_t tile);

}  // namespace ingot::loop
