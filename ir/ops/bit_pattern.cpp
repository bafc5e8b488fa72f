// Operators that work on how a number is stored.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

DType integerOfSize(int64_t bytes) {
  if (bytes <= 2) return bytes == 1 ? DType::I8 : DType::I16;
  return bytes == 4 ? DType::I32 : DType::I64;
}

Tensor bitcast(const Tensor& x, DType type) {
  if (x.dtype() == type || x.dtype() == DType::Bool || type == DType::Bool) return convert(x, type);
  return prim::map(ScalarOp::Bitcast, {x}, type);
}

Tensor bitsOf(const Tensor& x) { return bitcast(x, integerOfSize(byteSize(x.dtype()))); }

Tensor reinterpreted(const Tensor& self, DType type) {
  const int64_t from = byteSize(self.dtype());
  const int64_t to = byteSize(type);
  if (from == to) return bitcast(self, type);
  requireMinRank(self, 1);
  const Shape rows = leadingSizes(self, self.rank() - 1);
  const Sym length = floorDiv(self.size(-1) * from, to);
  require(isEqual(length * to, self.size(-1) * from), "a last size of {} does not hold whole {} values",
          self.size(-1).str(), torchName(type));
  const Tensor bits = convert(bitsOf(self), DType::I64);
  const Tensor shifts =
      prim::iota(std::max(from, to) / std::min(from, to), self.device()) * (8 * std::min(from, to));
  Tensor result;
  if (to < from) {
    result = prim::map(ScalarOp::Shr, {unsqueeze(bits, -1), shifts}, DType::I64);
  } else {
    const Tensor parts = reshaped(bits & ((int64_t{1} << (8 * from)) - 1), joined(rows, {length, to / from}));
    result = sum(prim::map(ScalarOp::Shl, {parts, shifts}, DType::I64), {-1});
  }
  return bitcast(reshaped(convert(result, integerOfSize(to)), joined(rows, {length})), type);
}

/// A copy where PyTorch has a view, which only a write could tell apart.
Tensor viewAsType(const Tensor& self, DType type) {
  if (self.dtype() == type) return prim::reshape(self, self.sizes());
  Tensor result = reinterpreted(self, type);
  for (const Tensor& tensor : {self, result}) {
    if (!tensor.hasData() && tensor.storage())
      tensor.storage()->guardsOnWrite.push_back(
          {0, "writing to memory that is also viewed as another dtype is not supported"});
  }
  return result;
}

Tensor nextAfter(const Tensor& self, const Tensor& other) {
  const DType type = resultType({self, other});
  const Tensor from = convert(self, type);
  const Tensor to = convert(other, type);
  requireFloat(from);
  const Tensor bits = bitsOf(from);
  const Tensor stepped = bitcast(where(eq(lt(from, to), gt(from, 0)), bits + 1, bits - 1), type);
  const Tensor smallest = copysign(bitcast(convert(1, bits.dtype()), type), to);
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
  const Tensor fraction =
      bitcast((bits & ~(kExponentMask << kFractionBits)) | (kExponentOfHalf << kFractionBits), DType::F64);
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
