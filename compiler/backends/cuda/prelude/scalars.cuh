// Scalars

template <class To, class From> DEVICE To bitCast(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
DEVICE float widen(bf16 x) { return bitCast<float>(u32(x.bits) << 16); }
DEVICE float infinity() { return bitCast<float>(0x7f800000U); }
DEVICE float notANumber() { return bitCast<float>(0x7fc00000U); }
template <class T> DEVICE i64 truncate(T x) { return x < T(0x1p63) && x > T(-0x1p63) ? i64(x) : i64(1ULL << 63); }
/// From 0 to 2^23, without the conversion instruction, which has an eighth of the throughput.
DEVICE float smallToFloat(u32 x) { return bitCast<float>(0x4b000000U | x) - 0x1p23f; }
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
/// Where the host finds the first failure of the calls that it did not wait for.
struct Notice { Fault fault; u64 step; };
DEVICE void spoil(u8* output, i64 bytes) {
  for (i64 i = threadIdx.x; i < bytes; i += blockDim.x) output[i] = 0xff;
}
DEVICE void announce(volatile Notice* notice, const Fault* own, const Fault* first) {
  if (notice == nullptr || threadIdx.x != 0 || notice->fault.check != 0) return;
  notice->fault.value = own->value;
  notice->fault.limit = own->limit;
  notice->step = own - first;
  __threadfence_system();
  notice->fault.check = own->check;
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

template <class T> DEVICE T* sharedAt(int offset) { return reinterpret_cast<T*>(sharedMemory() + offset); }
