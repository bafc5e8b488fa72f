// What the runtime needs to know of the machine that it runs on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "runtime/format.h"

namespace ingot::rt {

#ifdef __x86_64__
inline constexpr const char* kArchitecture = "x86_64";
#elif defined(__aarch64__)
inline constexpr const char* kArchitecture = "aarch64";
#else
#error "Ingot runs on x86-64 and AArch64"
#endif

/// Takes LLVM's spelling. False for an unknown name, and where the operating system has a feature off.
bool hasFeature(std::string_view name);

/// What the variant needs and this machine lacks, as "avx512f, avx512vl". Empty if it can run here.
std::string missingFor(const format::Tables& tables, const format::Variant& variant);

/// Tells the processor that this thread is waiting in a loop.
inline void relax() {
#ifdef __x86_64__
  _mm_pause();
#else
  asm volatile("isb" ::: "memory");
#endif
}

/// While it lives, the thread rounds to nearest, keeps denormals and traps on nothing. The mode and the
/// exception flags are then put back.
class DefaultFloatMode {
 public:
#ifdef __x86_64__
  DefaultFloatMode() : saved_(_mm_getcsr()) {
    if ((saved_ & ~unsigned{_MM_EXCEPT_MASK}) != _MM_MASK_MASK) _mm_setcsr(_MM_MASK_MASK);
  }
  ~DefaultFloatMode() {
    if (_mm_getcsr() != saved_) _mm_setcsr(saved_);
  }
#else
  DefaultFloatMode() {
    asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control_), "=r"(status_));
    if (control_ != 0) asm volatile("msr fpcr, xzr");
  }
  ~DefaultFloatMode() {
    if (control_ != 0) asm volatile("msr fpcr, %0" : : "r"(control_));
    asm volatile("msr fpsr, %0" : : "r"(status_));
  }
#endif
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#ifdef __x86_64__
  unsigned saved_;
#else
  uint64_t control_ = 0;
  uint64_t status_ = 0;
#endif
};

}  // namespace ingot::rt
