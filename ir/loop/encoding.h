// How the operands of tiled kernels lie in memory.
#pragma once

#include <optional>
#include <string_view>

#include "ir/loop/expr.h"
#include "ir/tensor/tensor.h"

namespace ingot::loop {

/// Columns in one panel of a packed weight. The same for every target, so that they can share weights.
inline constexpr int64_t kPanelWidth = 16;

/// A number format. An integer one stores a level for each value, which is `(level - zero) * scale`.
struct Format {
  std::string_view name = "f32";
  DType element = DType::F32;
  int bits = 32;
  /// This many neighbours along the depth make one word.
  int together = 1;
  int zero = 0;
  /// This many neighbours along the depth share a scale, or all of them if this is 0.
  int group = 0;

  /// One float in each word.
  static Format of(DType dtype);
  DType word() const;
  /// Where a value starts in its word. Values narrower than a byte fill the low half of each byte first, so
  /// that one shift and one mask give four neighbours.
  Sym shiftOf(const Sym& position) const;
  bool operator==(const Format&) const = default;
};

inline constexpr Format kInt16Pairs{"int16x2", DType::I16, 16, 2};
inline constexpr Format kInt8{"int8", DType::I8, 8};
inline constexpr Format kInt8Pairs{"int8x2", DType::I8, 8, 2};
inline constexpr Format kInt4{"int4", DType::U8, 4, 8, 8, 32};

/// A contraction's second operand, [batch..., columns, depth...], stored in words as
/// [batch..., columns / kPanelWidth, depth... / together, kPanelWidth].
struct Encoding {
  Format format;
  size_t columnDim = 0;
  /// For an integer format: [batch..., columns / kPanelWidth, groups, kPanelWidth].
  std::optional<BufferId> scales;
  /// The weight that this was made from, if it is known while compiling.
  Tensor source;

  /// The indices of the word that holds an element.
  Shape wordAt(Shape indices) const;
  Shape scaleAt(const Shape& indices) const;
  /// As f32, the level or the float that `word` holds for the element at `indices`.
  Expr unpack(const Expr& word, const Shape& indices) const;
};

}  // namespace ingot::loop
