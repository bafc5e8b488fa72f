// The instructions that compiler/backends/cuda/prelude/instructions.cuh spells in PTX, as the PTX manual
// defines them. It includes this.
#pragma once

#define UNROLL
#define ROLLED

DEVICE float widen(f16 x) { return __builtin_bit_cast(_Float16, x.bits); }
DEVICE f16 toF16(float x) { return {__builtin_bit_cast(u16, static_cast<_Float16>(x))}; }
DEVICE float widen(bf16 x);

DEVICE bf16 toBf16(float x) {
  const u32 bits = __builtin_bit_cast(u32, x);
  return {x != x ? u16{0x7fff} : static_cast<u16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

/// To nearest, with ties away from zero.
DEVICE u32 toTf32(float x) { return x != x ? 0x7fffe000U : (__builtin_bit_cast(u32, x) + 0x1000) & ~0x1fffU; }

/// With `.ftz`, a result that would be subnormal is zero.
DEVICE float roughExp2(float x) { return x < -126 ? 0 : exp2f(x); }

DEVICE u8* sharedMemory() { return emulatedMachine.shared; }

namespace ingot::emulation {

inline bool isShared(const void* place, int bytes) {
  const u64 offset = u64(place) - u64(emulatedMachine.shared);
  return offset < emulatedMachine.sharedBytes && offset + bytes <= emulatedMachine.sharedBytes;
}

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

/// `cp.async` may write at any time until it is waited for. So it spoils the destination at once, and copies
/// as late as it may.
template <int Bytes>
void copyAsync(void* to, const void* from) {
  using namespace ingot::emulation;
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  require(isShared(to, Bytes) && !isShared(from, 1), "cp.async copies from global to shared memory");
  require((u64(to) | u64(from)) % Bytes == 0, "both sides of cp.async must be aligned to its size");
  Copies& copies = copiesOfThreads[threadIdx.x];
  require(copies.count < sizeof copies.pending / sizeof *copies.pending,
          "too many copies are pending to emulate");
  copies.pending[copies.count++] = {to, from, Bytes, copies.committed};
  __builtin_memset(to, 0xff, Bytes);
}

/// A group may be empty.
DEVICE void commitCopies() { ++ingot::emulation::copiesOfThreads[threadIdx.x].committed; }

/// Completes all but the newest groups, and no copy that is in none yet.
template <int Pending>
void awaitCopies() {
  auto& copies = ingot::emulation::copiesOfThreads[threadIdx.x];
  int kept = 0;
  for (int i = 0; i < copies.count; ++i) {
    const auto copy = copies.pending[i];
    if (copies.committed - copy.group > Pending) {
      memcpy(copy.to, copy.from, copy.bytes);
    } else {
      copies.pending[kept++] = copy;
    }
  }
  copies.count = kept;
}

/// `ldmatrix.m8n8.x4`. Lane `8 * i + r` names row `r` of matrix `i`. Lane `4 * g + t` gets elements `2 * t`
/// and `2 * t + 1` of row `g` of each matrix, or with `.trans` of column `g`.
template <bool Transposes>
__attribute__((noinline)) void loadMatrices(u32 (&x)[4], const void* row) {
  using namespace ingot::emulation;
  require(isShared(row, 16) && u64(row) % 16 == 0, "a row of ldmatrix is 16 aligned bytes of shared memory");
  Offer offer;
  memcpy(offer.halves, row, 16);
  const Offer* rows = emulatedMachine.meet(offer, Transposes ? LoadTransposed : LoadMatrices);
  const int g = threadIdx.x % 32 / 4;
  const int first = threadIdx.x % 4 * 2;
  for (int i = 0; i < 4; ++i, rows += 8) {
    const auto element = [&](int j) -> u32 { return Transposes ? rows[j].halves[g] : rows[g].halves[j]; };
    x[i] = element(first) | element(first + 1) << 16;
  }
}
