// Operators that work on how a number is stored.
#include "ir/dispatch/storage_views.h"
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor bitsOf(const Tensor& x) { return reinterpreted(x, bitsType(x.dtype())); }

Tensor viewAsType(const Tensor& self, DType type) {
  return self.dtype() == type ? prim::reshape(self, self.sizes()) : prim::retype(self, type);
}

Tensor nextAfter(const Tensor& self, const Tensor& other) {
  const DType type = resultType({self, other});
  const Tensor from = convert(self, type);
  const Tensor to = convert(other, type);
  requireFloat(from);
  const Tensor bits = bitsOf(from);
  const Tensor stepped = reinterpreted(where(eq(lt(from, to), gt(from, 0)), bits + 1, bits - 1), type);
  const Tensor smallest = copysign(reinterpreted(convert(1, bits.dtype()), type), to);
  return where(isNan(from) | isNan(to), kNan, where(eq(from, to), to, where(eq(from, 0), smallest, stepped)));
}

Tensors splitExponent(const Tensor& self) {
  requireFloat(self);
  constexpr int kFractionBits = 52;
  constexpr int64_t kExponentMask = 0x7ff;
  constexpr int64_t kExponentOfHalf = 1022;
  constexpr int kBoost = 64;
  const Tensor x = convert(self, DType::F64);
  const Tensor isSubnormal = lt(abs(x), 0x1p-1022);
  const Tensor bits = bitsOf(where(isSubnormal, x * 0x1p64, x));
  const Tensor exponent = prim::map(ScalarOp::Shr, {bits, kFractionBits}, DType::I64) & kExponentMask;
  const Tensor fraction = reinterpreted(
      (bits & ~(kExponentMask << kFractionBits)) | (kExponentOfHalf << kFractionBits), DType::F64);
  const Tensor isSpecial = eq(x, 0) | eq(exponent, kExponentMask);
  return {
      convert(where(isSpecial, x, fraction), self.dtype()),
      convert(where(isSpecial, 0, exponent - kExponentOfHalf - where(isSubnormal, kBoost, 0)), DType::I32)};
}

}  // namespace

void addBitPatternOperators(OperatorTable& table) {
  table.add("aten::view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", viewAsType);
  table.add(
      "aten::view_copy.dtype(Tensor self, ScalarType dtype) -> Tensor",
      [](const Tensor& x, DType type) { return fresh(reinterpreted(x, type), MemoryFormat::Contiguous); });
  addBinary(table, "nextafter", nextAfter).inPlace();
  table.add("aten::frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", splitExponent);
}

}  // namespace ingot::ops
