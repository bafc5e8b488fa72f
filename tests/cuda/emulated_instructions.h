// The instructions that compiler/backends/cuda/prelude.cuh spells in PTX, as the PTX manual defines them. It
// includes this.
#pragma once

#define UNROLL

DEVICE float widen(f16 x) { return __builtin_bit_cast(_Float16, x.bits); }
DEVICE f16 toF16(float x) { return {__builtin_bit_cast(u16, static_cast<_Float16>(x))}; }
DEVICE float widen(bf16 x);

DEVICE bf16 toBf16(float x) {
  const u32 bits = __builtin_bit_cast(u32, x);
  return {x != x ? u16{0x7fff} : static_cast<u16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

/// To nearest, with ties away from zero.
DEVICE u32 toTf32(float x) { return x != x ? 0x7fffe000U : (__builtin_bit_cast(u32, x) + 0x1000) & ~0x1fffU; }

namespace ingot::emulation {

/// The operands that one register holds, lowest bits first.
inline int unpack(tf32, u32 word, float* to) {
  *to = __builtin_bit_cast(float, word & ~0x1fffU);
  return 1;
}

template <typename Half>
int unpack(Half, u32 word, float* to) {
  to[0] = widen(Half{static_cast<u16>(word)});
  to[1] = widen(Half{static_cast<u16>(word >> 16)});
  return 2;
}

}  // namespace ingot::emulation

/// m16n8k16 on half types and m16n8k8 on tf32. Lane `4 * g + t` holds word `t` of each half of the depth: in
/// `a` for rows `g` and `g + 8`, and in `b` for column `g`. In `c` it holds columns `2 * t` and `2 * t + 1`
/// of those rows.
template <typename Type>
__attribute__((noinline)) void mma(Type type, float (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  using namespace ingot::emulation;
  Offer offer;
  int each = 0;
  for (int i = 0; i < 6; ++i) each = unpack(type, i < 4 ? a[i] : b[i - 4], &offer.values[2 * i]);
  const Offer* lanes = emulatedMachine.meet(offer, Mma);
  const int lane = threadIdx.x % 32;
  for (int element = 0; element < 4; ++element) {
    const int column = lane % 4 * 2 + element % 2;
    for (int half = 0; half < 2; ++half) {
      for (int word = 0; word < 4; ++word) {
        const float* left = &lanes[lane / 4 * 4 + word].values[2 * (2 * half + element / 2)];
        const float* right = &lanes[4 * column + word].values[2 * (4 + half)];
        for (int i = 0; i < each; ++i) c[element] += left[i] * right[i];
      }
    }
  }
}
