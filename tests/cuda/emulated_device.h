// What CUDA C++ has built in, so that generated source compiles for the host as it is.
#pragma once

#include "machine.h"

extern "C" {
ingot::emulation::Machine emulatedMachine;

#define EMULATED_MATH(name, ...)            \
  double name(double __VA_OPT__(, double)); \
  float name##f(float __VA_OPT__(, float));
// clang-format off
EMULATED_MATH(fabs) EMULATED_MATH(floor) EMULATED_MATH(ceil) EMULATED_MATH(trunc) EMULATED_MATH(rint)
EMULATED_MATH(sqrt) EMULATED_MATH(exp) EMULATED_MATH(expm1) EMULATED_MATH(log) EMULATED_MATH(log1p)
EMULATED_MATH(sin) EMULATED_MATH(cos) EMULATED_MATH(tan) EMULATED_MATH(asin) EMULATED_MATH(acos)
EMULATED_MATH(atan) EMULATED_MATH(sinh) EMULATED_MATH(cosh) EMULATED_MATH(tanh) EMULATED_MATH(asinh)
EMULATED_MATH(acosh) EMULATED_MATH(atanh) EMULATED_MATH(erf) EMULATED_MATH(erfc) EMULATED_MATH(lgamma) EMULATED_MATH(exp2)
EMULATED_MATH(pow, 2) EMULATED_MATH(atan2, 2) EMULATED_MATH(fmod, 2) EMULATED_MATH(copysign, 2) EMULATED_MATH(fmax, 2)
    // clang-format on
    double fma(double, double, double);
float fmaf(float, float, float);
void* memcpy(void*, const void*, decltype(sizeof 0));
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run one at a time. The driver fills this section with NaN, but AddressSanitizer guards no named
// section.
#if defined(EMULATED_WITH_ADDRESS_SANITIZER)
#define __shared__ static
#else
#define __shared__ static __attribute__((section("emulated_shared")))
#endif
#define threadIdx emulatedMachine.thread
#define blockIdx emulatedMachine.block
#define blockDim emulatedMachine.size
#define __syncthreads() emulatedMachine.barrier(__LINE__)

namespace ingot::emulation {

enum Instruction { SyncWarp, Shuffle, Mma, LoadMatrices, LoadTransposed };

inline void require(bool holds, const char* rule) {
  if (!holds) emulatedMachine.violation(rule);
}

/// One thread's `cp.async` operations that have not been waited for, oldest first.
struct Copies {
  struct Copy {
    void* to;
    const void* from;
    int bytes;
    unsigned group;
  };
  Copy pending[256];
  int count;
  unsigned committed;
};
inline Copies copiesOfThreads[1024];

template <typename Parameter>
constexpr char kLetter = 'n';
template <typename Element>
constexpr char kLetter<Element*> = 'p';

template <auto Kernel>
struct Trampoline;

template <typename... Parameters, void (*Kernel)(Parameters...)>
struct Trampoline<Kernel> {
  // Braces evaluate from left to right.
  struct Call {
    Call(Parameters... arguments) { Kernel(arguments...); }
  };
  static void run(const unsigned long long* next) {
    Call{(Parameters)*next++...};
    require(copiesOfThreads[threadIdx.x].count == 0, "a thread must wait for its asynchronous copies");
  }
  static constexpr char kLetters[] = {kLetter<Parameters>..., '\0'};
};

}  // namespace ingot::emulation

#define EMULATE(name)                                                                                  \
  extern "C" const ingot::emulation::Entry emulated_##name = {ingot::emulation::Trampoline<name>::run, \
                                                              ingot::emulation::Trampoline<name>::kLetters};

extern "C" {
extern char __start_emulated_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_emulated_shared[] __attribute__((weak, visibility("hidden")));
char* emulatedShared[2] = {__start_emulated_shared, __stop_emulated_shared};
}

inline void __syncwarp() { emulatedMachine.meet({}, ingot::emulation::SyncWarp); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  if (mask != 0xffffffffU || lane < 0 || lane >= 32) __builtin_trap();
  ingot::emulation::Offer offer;
  memcpy(&offer.bits, &value, sizeof value);
  memcpy(&value, &emulatedMachine.meet(offer, ingot::emulation::Shuffle)[lane].bits, sizeof value);
  return value;
}

/// A thread is never interrupted between two meetings.
inline unsigned long long atomicCAS(unsigned long long* place, unsigned long long expected,
                                    unsigned long long value) {
  const unsigned long long before = *place;
  if (before == expected) *place = value;
  return before;
}

inline unsigned atomicAdd(unsigned* place, unsigned value) { return (*place += value) - value; }

/// Blocks run one after another, so a missing fence cannot show.
inline void __threadfence() {}
inline void __threadfence_system() {}
