#include "ir/ops/draws.h"

#include <cmath>

#include "ir/dispatch/dispatcher.h"
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor timesWrapping(const Tensor& x, uint64_t factor) {
  return prim::map(ScalarOp::Mul, {x, static_cast<int64_t>(factor)}, DType::I64);
}

Tensor highBits(const Tensor& x, int count) {
  const auto mask = static_cast<int64_t>((uint64_t{1} << count) - 1);
  return prim::map(ScalarOp::Shr, {x, 64 - count}, DType::I64) & mask;
}

/// The finalizer of Steele, Lea and Flood's SplitMix64.
Tensor scrambled(Tensor x) {
  x = timesWrapping(x ^ highBits(x, 34), 0xbf58476d1ce4e5b9);
  x = timesWrapping(x ^ highBits(x, 37), 0x94d049bb133111eb);
  return x ^ highBits(x, 33);
}

Tensor draw(const Shape& sizes, const Device& device, int bits) {
  const Tensor state = HandlerScope::generatorToDraw();
  const Tensor count = select(state, 0, 1);
  const Tensor places = reshaped(prim::iota(product(sizes), device), sizes) + count;
  const Tensor hashed =
      scrambled(timesWrapping(places + 1, 0x9e3779b97f4a7c15) + scrambled(select(state, 0, 0)));
  prim::write(count, count + product(sizes));
  return highBits(hashed, bits);
}

int precisionOf(DType type) {
  switch (type) {
    case DType::F16: return 11;
    case DType::BF16: return 8;
    case DType::F32: return 24;
    case DType::F64: return 53;
    default: fail("random fractions cannot be {}", torchName(type));
  }
}

}  // namespace

Tensor drawUniform(const Shape& sizes, DType type, const Device& device) {
  const int bits = precisionOf(type);
  // Vector units convert 32-bit integers, but few convert wider ones.
  const Tensor integers = convert(draw(sizes, device, bits), type == DType::F64 ? DType::I64 : DType::I32);
  return convert(convert(integers, mathType(type)) * std::ldexp(1.0, -bits), type);
}

Tensor drawBits(const Shape& sizes, const Device& device) { return draw(sizes, device, 63); }

Tensor drawChance(const Tensor& like, const Tensor& probability) {
  if (probability.isNumber() &&
      !(probability.number().toDouble() >= 0 && probability.number().toDouble() <= 1))
    fail("a probability must be from 0 to 1 but is {}", probability.number().toDouble());
  return lt(drawUniform(like.sizes(), DType::F32, like.device()), probability);
}

}  // namespace ingot::ops
