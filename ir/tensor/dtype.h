// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot {

/// Complex numbers are computed as pairs of reals. The types after them can only be read and printed.
enum class DType : uint8_t {
  Bool,
  U8,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
  U16,
  U32,
  U64,
  C32,
  F8E4M3FN,
  F8E5M2,
  F8E4M3FNUZ,
  F8E5M2FNUZ,
  F8E8M0FNU
};

constexpr bool isComputable(DType type) { return type <= DType::F64; }
constexpr bool isComplex(DType type) { return type == DType::C64 || type == DType::C128; }
/// Whether a compiled program can take and give tensors of this type.
constexpr bool isSupported(DType type) { return type <= DType::C128; }
/// The type of a complex type's real part. Any other stays.
constexpr DType partType(DType type) {
  if (!isComplex(type)) return type;
  return type == DType::C64 ? DType::F32 : DType::F64;
}
constexpr DType complexType(DType type) { return partType(type) == DType::F64 ? DType::C128 : DType::C64; }
constexpr bool isFloat(DType type) { return type >= DType::F16 && type <= DType::F64; }
constexpr bool isHalf(DType type) { return type == DType::F16 || type == DType::BF16; }
/// Excludes Bool.
constexpr bool isInteger(DType type) { return type >= DType::U8 && type <= DType::I64; }
constexpr bool isUnsigned(DType type) { return type == DType::Bool || type == DType::U8; }
/// The type that arithmetic on `type` is carried out in.
constexpr DType mathType(DType type) { return isHalf(type) ? DType::F32 : type; }

int64_t byteSize(DType type);
/// As in an annotation: "f32", "b8".
std::string_view shortName(DType type);
/// As after `torch.`: "float32", "bool".
std::string_view torchName(DType type);
std::optional<DType> dtypeFromShortName(std::string_view name);
std::optional<DType> dtypeFromTorchName(std::string_view name);

/// `torch.promote_types`.
DType promoteTypes(DType a, DType b);

/// `type` is F16 or BF16. Narrowing rounds to nearest, ties to even.
float halfToFloat(DType type, uint16_t bits);
uint16_t floatToHalf(DType type, float value);

}  // namespace ingot
