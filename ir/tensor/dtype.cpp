#include "ir/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ir/support/error.h"

namespace ingot {
namespace {

struct Description {
  std::string_view shortName;
  std::string_view torchName;
  int64_t bytes;
};

constexpr auto kDescriptions = std::to_array<Description>({
    {"b8", "bool", 1},
    {"u8", "uint8", 1},
    {"i8", "int8", 1},
    {"i16", "int16", 2},
    {"i32", "int32", 4},
    {"i64", "int64", 8},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
    {"f32", "float32", 4},
    {"f64", "float64", 8},
    {"c64", "complex64", 8},
    {"c128", "complex128", 16},
    {"u16", "uint16", 2},
    {"u32", "uint32", 4},
    {"u64", "uint64", 8},
    {"c32", "complex32", 4},
    {"f8e4m3fn", "float8_e4m3fn", 1},
    {"f8e5m2", "float8_e5m2", 1},
    {"f8e4m3fnuz", "float8_e4m3fnuz", 1},
    {"f8e5m2fnuz", "float8_e5m2fnuz", 1},
    {"f8e8m0fnu", "float8_e8m0fnu", 1},
});
static_assert(kDescriptions.size() == static_cast<size_t>(DType::F8E8M0FNU) + 1);

const Description& describe(DType type) { return kDescriptions[static_cast<size_t>(type)]; }

std::optional<DType> find(std::string_view Description::* field, std::string_view name) {
  const auto* found = std::ranges::find(kDescriptions, name, field);
  if (found == kDescriptions.end()) return std::nullopt;
  return static_cast<DType>(found - kDescriptions.begin());
}

uint16_t floatToF16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000U : 0U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  // The spacing of f16 values near this one is 2^(exponent - 10), and a carry moves into the exponent bits.
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  const auto units = static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | ((static_cast<uint32_t>(exponent + 14) << 10U) + units);
}

float f16ToFloat(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16U;
  const uint32_t shifted = (bits & 0x7fffU) << 13U;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | shifted | 0x7f800000U);
  // Scaling corrects the exponent's bias and normalizes subnormal values.
  return std::bit_cast<float>(sign | shifted) * 0x1p112F;
}

}  // namespace

int64_t byteSize(DType type) { return describe(type).bytes; }
std::string_view shortName(DType type) { return describe(type).shortName; }
std::string_view torchName(DType type) { return describe(type).torchName; }
std::optional<DType> dtypeFromShortName(std::string_view name) { return find(&Description::shortName, name); }
std::optional<DType> dtypeFromTorchName(std::string_view name) { return find(&Description::torchName, name); }

DType promoteTypes(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  if (isComplex(high)) return complexType(promoteTypes(partType(low), partType(high)));
  if (!isComputable(high))
    fail("{} and {} have no common type that Ingot supports", torchName(a), torchName(b));
  if (low == DType::U8 && high == DType::I8) return DType::I16;
  if (low == DType::F16 && high == DType::BF16) return DType::F32;
  return high;
}

float halfToFloat(DType type, uint16_t bits) {
  return type == DType::F16 ? f16ToFloat(bits) : std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U);
}

uint16_t floatToHalf(DType type, float value) {
  if (type == DType::F16) return floatToF16(value);
  if (std::isnan(value)) return 0x7fc0U;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
}

}  // namespace ingot
