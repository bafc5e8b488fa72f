// How the operands of tiled kernels lie in memory.
#pragma once

#include <optional>
#include <string_view>

#include "ir/loop/expr.h"
#include "ir/tensor/tensor.h"

namespace ingot::loop {

/// Columns in one panel of a packed weight. The same for every CPU, so that they can share weights.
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
  /// Levels leave this many of the bits unused.
  int spareBits = 0;

  /// One float in each word.
  static Format of(DType dtype);
  constexpr Format inGroups(int length) const {
    return {name, element, bits, together, zero, length, spareBits};
  }
  /// "int4 in groups of 32".
  std::string str() const;
  DType word() const;
  /// Where a value starts in its word. Values narrower than a byte fill the low half of each byte first, so
  /// that one shift and one mask give four neighbours.
  Sym shiftOf(const Sym& position) const;
  bool operator==(const Format&) const = default;
};

inline constexpr int kGroupLength = 32;

inline constexpr Format kBf16Pairs{"bf16", DType::BF16, 16, 2};
/// For attention, and for 8-bit levels where instructions multiply nothing narrower.
inline constexpr Format kInt16Pairs{"int16", DType::I16, 16, 2};
inline constexpr Format kInt8{"int8", DType::I8, 8};
inline constexpr Format kInt8Pairs{"int8", DType::I8, 8, 2};
inline constexpr Format kInt8Quads{"int8", DType::I8, 8, 4};
inline constexpr Format kUint8Quads{"uint8", DType::U8, 8, 4, 128};
inline constexpr Format kInt4{"int4", DType::U8, 4, 8, 8, kGroupLength};

/// A contraction's second operand, [batch..., columns, depth...], stored in words as
/// [batch..., columns / panelWidth, depth... / together, panelWidth].
struct Encoding {
  Format format;
  size_t columnDim = 0;
  /// 1 on a GPU, whose threads read along the depth.
  int64_t panelWidth = kPanelWidth;
  /// For an integer format: [batch..., columns / panelWidth, groups, panelWidth].
  std::optional<BufferId> scales;
  /// For integer products without groups: each column's sum of levels, shaped like `scales`.
  std::optional<BufferId> sums;
  /// What rounding takes from each column's result on average, shaped like `sums`.
  std::optional<BufferId> corrections;
  /// For each position along the last depth, a factor that moved from the weights to the first operand.
  std::optional<BufferId> smoothing;
  /// The weight that this was made from, if it is known while compiling.
  Tensor source;

  /// The indices of the word that holds an element.
  Shape wordAt(Shape indices) const;
  Shape columnAt(const Shape& indices) const;
  Shape scaleAt(const Shape& indices) const;
  /// As f32, the level or the float that `word` holds for the element at `indices`.
  Expr unpack(const Expr& word, const Shape& indices) const;
  /// The word from that element on as a dot product takes it, which for 4 bits is four values as bytes.
  Expr forDotProduct(const Expr& word, const Shape& indices) const;
};

}  // namespace ingot::loop
