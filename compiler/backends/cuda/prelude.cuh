// Ingot's device functions, which start every generated module. Compile with --fmad=false.
using u8 = unsigned char;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
/// Marks products whose f32 operands may be rounded to 10 bits.
struct tf32 {};

#define DEVICE static __device__ __forceinline__

// The instructions that CUDA C++ has no name for.
#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
DEVICE float widen(f16 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }
DEVICE f16 toF16(float x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
DEVICE bf16 toBf16(float x) { bf16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
DEVICE u32 toTf32(float x) { u32 y; asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)); return y; }
#define DEFINE_MMA(Type, instruction)                                                      \
  DEVICE void mma(Type, float (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {             \
    asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));      \
  }
DEFINE_MMA(f16, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
DEFINE_MMA(bf16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
DEFINE_MMA(tf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
#else
#include <emulated_instructions.h>
#endif

// Scalars

template <class To, class From> DEVICE To bitCast(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
DEVICE float widen(bf16 x) { return bitCast<float>(u32(x.bits) << 16); }
DEVICE float infinity() { return bitCast<float>(0x7f800000U); }
DEVICE float notANumber() { return bitCast<float>(0x7fc00000U); }
template <class T> DEVICE i64 truncate(T x) { return x < T(0x1p63) && x > T(-0x1p63) ? i64(x) : i64(1ULL << 63); }
// NaN wins in these two.
template <class T> DEVICE T maximum(T a, T b) { return a < b || b != b ? b : a; }
template <class T> DEVICE T minimum(T a, T b) { return b < a || b != b ? b : a; }
template <class T> DEVICE T divide(T a, T b) { return b == 0 ? a : i64(b) == -1 ? T(0 - u64(a)) : T(a / b); }
template <class T> DEVICE T modulo(T a, T b) { return b == 0 || i64(b) == -1 ? T(0) : T(a % b); }
template <class T> DEVICE T shiftLeft(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : T(0); }
template <class T> DEVICE T shiftRight(T a, T b) { return T(i64(a) >> (u64(b) < 8 * sizeof(T) ? int(b) : 63)); }

// Indices

template <class A, class B> DEVICE auto lesser(A a, B b) -> decltype(a + b) { return a < b ? a : b; }
template <class A, class B> DEVICE auto greater(A a, B b) -> decltype(a + b) { return a < b ? b : a; }
/// A divisor is zero only where the result is not used.
template <class A, class B> DEVICE auto floorDiv(A a, B b) -> decltype(a + b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/// The first check that failed in a launch, counted from 1. As runtime/cuda/abi.h has it.
struct Fault { u64 check; i64 value; i64 limit; };
/// The launch's own record, and the word through which it stops later launches.
struct Checks { Fault* own; u64* failed; };
DEVICE void report(Checks checks, int check, i64 value, i64 limit) {
  if (atomicCAS(&checks.own->check, 0ULL, u64(check) + 1) != 0) return;
  checks.own->value = value;
  checks.own->limit = limit;
  *checks.failed = u64(checks.own);
}
/// A launch's own failure does not count, since the threads of a block must all give the same answer.
DEVICE bool followsFailure(Checks checks) {
  const u64 failed = checks.failed == nullptr ? 0 : *static_cast<volatile u64*>(checks.failed);
  return failed != 0 && failed != u64(checks.own);
}
DEVICE bool isIndex(i64 index, i64 limit, bool wraps) { return index < limit && index >= (wraps ? -limit : 0); }
DEVICE i64 checkIndex(Checks checks, int check, i64 index, i64 limit, bool wraps) {
  if (isIndex(index, limit, wraps)) return index < 0 ? index + limit : index;
  report(checks, check, index, limit);
  return 0;
}

// Neighbouring elements that move in one access of up to 16 bytes.

template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };
template <int N, class T> DEVICE Pack<T, N> loadPack(const T* from) { return *reinterpret_cast<const Pack<T, N>*>(from); }
template <int N, class T> DEVICE void storePack(T* to, Pack<T, N> pack) { *reinterpret_cast<Pack<T, N>*>(to) = pack; }

// Teams: a power of two of neighbouring threads that share a row. One larger than a warp is the whole block.

struct Sum { template <class T> DEVICE T of(T a, T b) { return T(u64(a) + u64(b)); }
             DEVICE float of(float a, float b) { return a + b; }
             DEVICE double of(double a, double b) { return a + b; } };
struct Prod { template <class T> DEVICE T of(T a, T b) { return T(u64(a) * u64(b)); }
              DEVICE float of(float a, float b) { return a * b; }
              DEVICE double of(double a, double b) { return a * b; } };
struct Max { template <class T> DEVICE T of(T a, T b) { return maximum(a, b); } };
struct Min { template <class T> DEVICE T of(T a, T b) { return minimum(a, b); } };

template <class T> struct Ranked { T value; i64 position; };
template <class T> DEVICE bool isBelow(T a, T b) { return a < b || (b != b && a == a); }
template <class T> DEVICE bool isAbove(T a, T b) { return b < a || (b != b && a == a); }
struct ArgMax {
  template <class T> DEVICE Ranked<T> of(Ranked<T> a, Ranked<T> b) {
    return isBelow(a.value, b.value) || (!isBelow(b.value, a.value) && b.position < a.position) ? b : a;
  }
};
struct ArgMin {
  template <class T> DEVICE Ranked<T> of(Ranked<T> a, Ranked<T> b) {
    return isAbove(a.value, b.value) || (!isAbove(b.value, a.value) && b.position < a.position) ? b : a;
  }
};

template <class T> DEVICE T fromLane(T x, int lane) { return T(__shfl_sync(0xffffffffU, +x, lane)); }
template <class T> DEVICE Ranked<T> fromLane(Ranked<T> x, int lane) {
  return {fromLane(x.value, lane), fromLane(x.position, lane)};
}

template <int Size> DEVICE void syncTeam() {
  if constexpr (Size > 32) __syncthreads();
  else if constexpr (Size > 1) __syncwarp();
}

/// Gives the total to every thread of the team. `shared` has room for a value of each warp.
template <int Size, class Op, class T> DEVICE T reduceTeam(T x, T* shared = nullptr) {
  const int lane = threadIdx.x % 32;
  UNROLL for (int step = lesser(Size, 32) / 2; step > 0; step /= 2) x = Op::of(x, fromLane(x, lane ^ step));
  if constexpr (Size > 32) {
    if (lane == 0) shared[threadIdx.x / 32] = x;
    __syncthreads();
    x = reduceTeam<Size / 32, Op>(shared[lane % (Size / 32)]);
    __syncthreads();
  }
  return x;
}

/// Combines `carried` with the values of the team's threads up to this one, and then adds them all to it.
template <int Size, class Op, class T> DEVICE T scanTeam(T x, T& carried, T* shared = nullptr) {
  if constexpr (Size == 1) {
    return carried = Op::of(carried, x);
  } else {
    const int lane = threadIdx.x % 32;
    UNROLL for (int step = 1; step < 32; step *= 2) {
      const T earlier = fromLane(x, greater(lane - step, 0));
      if (lane >= step) x = Op::of(earlier, x);
    }
    T before = carried;
    if constexpr (Size == 32) {
      carried = Op::of(carried, fromLane(x, 31));
    } else {
      if (lane == 31) shared[threadIdx.x / 32] = x;
      __syncthreads();
      for (int warp = 0; warp < Size / 32; ++warp) {
        if (warp == int(threadIdx.x / 32)) before = carried;
        carried = Op::of(carried, shared[warp]);
      }
      __syncthreads();
    }
    return Op::of(before, x);
  }
}

/// A bitonic sort of positions, with ties by position. Every exchange moves the later element up, so those
/// past the end never move and need no memory.
template <int Size, class Key, class Slot> DEVICE void sortTeam(i64 length, bool active, Key key, Slot slot) {
  const int member = threadIdx.x % Size;
  for (i64 i = member; active && i < length; i += Size) *slot(i) = i;
  for (i64 run = 1; run < length; run *= 2) {
    for (i64 step = run; step > 0; step /= 2) {
      syncTeam<Size>();
      for (i64 pair = member; active; pair += Size) {
        const i64 low = 2 * pair - (pair & (step - 1));
        const i64 high = step == run ? low ^ (2 * run - 1) : low + step;
        if (low >= length) break;
        if (high >= length) continue;
        const i64 first = *slot(low), second = *slot(high);
        const auto a = key(first), b = key(second);
        if (a < b || (a == b && first < second)) continue;
        *slot(low) = second;
        *slot(high) = first;
      }
    }
  }
}

// Products of tiles in shared memory. A warp holds sums in fragments of 16 rows by 8 columns, laid out as the
// tensor cores have them, whether or not it uses those.

DEVICE int fragmentRow(int element) { return threadIdx.x % 32 / 4 + element / 2 * 8; }
DEVICE int fragmentColumn(int element) { return threadIdx.x % 4 * 2 + element % 2; }

/// One row of a tile. The padding spreads neighbouring rows over the banks.
template <class T, int Depth> struct alignas(16) Row { T at[Depth + 16 / sizeof(T)]; };

/// Adds to `sums` the products of each row of `a` with each row of `b`.
template <int M, int N, int Depth>
DEVICE void multiply(float, float (&sums)[M][N][4], const Row<float, Depth>* a, const Row<float, Depth>* b) {
  for (int k = 0; k < Depth; k += 4) {
    Pack<float, 4> left[2 * M];
    UNROLL for (int i = 0; i < 2 * M; ++i) left[i] = loadPack<4>(&a[8 * i + fragmentRow(0)].at[k]);
    UNROLL for (int j = 0; j < 2 * N; ++j) {
      const Pack<float, 4> right = loadPack<4>(&b[j / 2 * 8 + fragmentColumn(j % 2)].at[k]);
      UNROLL for (int i = 0; i < 2 * M; ++i) {
        float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
        UNROLL for (int step = 0; step < 4; ++step) sum = fmaf(left[i].at[step], right.at[step], sum);
      }
    }
  }
}

template <int Depth> DEVICE u32 word(const Row<float, Depth>& row, int i) { return toTf32(row.at[i]); }
template <class T, int Depth> DEVICE u32 word(const Row<T, Depth>& row, int i) { return bitCast<u32>(loadPack<2>(&row.at[2 * i])); }

/// The same on tensor cores. Counted in 32-bit words, all their operand types have one layout.
template <class Type, int M, int N, class T, int Depth>
DEVICE void multiply(Type type, float (&sums)[M][N][4], const Row<T, Depth>* a, const Row<T, Depth>* b) {
  const int row = fragmentRow(0);
  UNROLL for (int start = 0; start < Depth * int(sizeof(T)) / 4; start += 8) {
    const int k = start + threadIdx.x % 4;
    UNROLL for (int m = 0; m < M; ++m) {
      const Row<T, Depth>* rows = a + 16 * m + row;
      const u32 left[4] = {word(rows[0], k), word(rows[8], k), word(rows[0], k + 4), word(rows[8], k + 4)};
      UNROLL for (int n = 0; n < N; ++n) {
        const u32 right[2] = {word(b[8 * n + row], k), word(b[8 * n + row], k + 4)};
        mma(type, sums[m][n], left, right);
      }
    }
  }
}

DEVICE void narrow(float& to, float x) { to = x; }
DEVICE void narrow(f16& to, float x) { to = toF16(x); }
DEVICE void narrow(bf16& to, float x) { to = toBf16(x); }

template <int M, int N, class T, int Width> DEVICE void storeSums(const float (&sums)[M][N][4], Row<T, Width>* rows, int column) {
  UNROLL for (int i = 0; i < M * N * 4; ++i) {
    const int m = i / 4 / N, n = i / 4 % N;
    narrow(rows[16 * m + fragmentRow(i % 4)].at[column + 8 * n + fragmentColumn(i % 4)], sums[m][n][i % 4]);
  }
}

template <int M, int N, class To, class From> DEVICE void moveSums(To (&to)[M][N][4], From (&from)[M][N][4]) {
  UNROLL for (int i = 0; i < M * N * 4; ++i) {
    const int m = i / 4 / N, n = i / 4 % N;
    to[m][n][i % 4] += from[m][n][i % 4];
    from[m][n][i % 4] = 0;
  }
}

/// The online softmax of a thread's two rows. A NaN passes the maximum by, but reaches the total.
struct Softmax {
  float largest[2];
  float total[2];

  /// Turns scores into weights relative to the largest so far, and rescales what has been summed.
  template <int Keys, int Features> __device__ __forceinline__ void update(float (&scores)[1][Keys][4], float (&sums)[1][Features][4]) {
    UNROLL for (int half = 0; half < 2; ++half) {
      float most = largest[half];
      UNROLL for (int i = 0; i < 2 * Keys; ++i) most = fmaxf(most, scores[0][i / 2][2 * half + i % 2]);
      most = reduceTeam<4, Max>(most);
      const float shift = most == -infinity() ? 0.0f : most;
      const float rescale = expf(largest[half] - shift);
      float added = 0.0f;
      UNROLL for (int i = 0; i < 2 * Keys; ++i) {
        float& score = scores[0][i / 2][2 * half + i % 2];
        added += score = expf(score - shift);
      }
      UNROLL for (int i = 0; i < 2 * Features; ++i) sums[0][i / 2][2 * half + i % 2] *= rescale;
      total[half] = total[half] * rescale + reduceTeam<4, Sum>(added);
      largest[half] = most;
    }
  }
};
