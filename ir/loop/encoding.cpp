#include "ir/loop/encoding.h"

#include <fmt/core.h>

namespace ingot::loop {

Format Format::of(DType dtype) { return {shortName(dtype), dtype, static_cast<int>(8 * byteSize(dtype))}; }

std::string Format::str() const {
  if (spareBits != 0) return fmt::format("{} using {} bits", name, bits - spareBits);
  return group == 0 ? std::string(name) : fmt::format("{} in groups of {}", name, group);
}

DType Format::word() const {
  if (together == 1) return element;
  return together * bits == 16 ? DType::I16 : DType::I32;
}

Sym Format::shiftOf(const Sym& position) const {
  const Sym place = mod(position, together);
  return bits >= 8 ? place * bits : (mod(place, 4) * 8) + (floorDiv(place, 4) * bits);
}

Shape Encoding::wordAt(Shape indices) const {
  indices.back() = floorDiv(indices.back(), format.together);
  indices.push_back(mod(indices[columnDim], panelWidth));
  indices[columnDim] = floorDiv(indices[columnDim], panelWidth);
  return indices;
}

Shape Encoding::columnAt(const Shape& indices) const {
  Shape place(indices.begin(), indices.begin() + static_cast<int64_t>(columnDim));
  place.insert(place.end(),
               {floorDiv(indices[columnDim], panelWidth), 0, mod(indices[columnDim], panelWidth)});
  return place;
}

Shape Encoding::scaleAt(const Shape& indices) const {
  Shape place = columnAt(indices);
  if (format.group != 0) place[columnDim + 1] = floorDiv(indices.back(), format.group);
  return place;
}

Expr Encoding::forDotProduct(const Expr& word, const Shape& indices) const {
  if (format.bits >= 8) return word;
  constexpr int kEachByte = 0x01010101;
  const Expr low =
      Expr::apply(ScalarOp::Shr, {word, Expr::constant(format.shiftOf(indices.back()), DType::I32)});
  return Expr::apply(ScalarOp::And, {low, Expr::constant(((1 << format.bits) - 1) * kEachByte, DType::I32)});
}

Expr Encoding::unpack(const Expr& word, const Shape& indices) const {
  if (format.together == 1) return Expr::cast(word, DType::F32);
  const auto integer = [&](const Sym& value) { return Expr::constant(value, word->dtype); };
  const Expr low = Expr::apply(ScalarOp::Shr, {word, integer(format.shiftOf(indices.back()))});
  if (isHalf(format.element))
    return Expr::cast(Expr::bitcast(Expr::cast(low, DType::I16), format.element), DType::F32);
  if (format.bits == 8) return Expr::cast(Expr::cast(low, format.element), DType::F32);
  return Expr::cast(Expr::apply(ScalarOp::And, {low, integer((1 << format.bits) - 1)}), DType::F32);
}

}  // namespace ingot::loop
