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
#define ROLLED _Pragma("unroll 1")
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
DEVICE float roughExp2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
extern __shared__ __attribute__((aligned(16))) u8 dynamicShared[];
DEVICE u8* sharedMemory() { return dynamicShared; }
DEVICE u32 sharedAddress(const void* place) { return u32(__cvta_generic_to_shared(place)); }
template <int Bytes> DEVICE void copyAsync(void* to, const void* from) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(sharedAddress(to)), "l"(__cvta_generic_to_global(from)) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" :: "r"(sharedAddress(to)), "l"(__cvta_generic_to_global(from)), "n"(Bytes) : "memory");
  }
}
DEVICE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending> DEVICE void awaitCopies() { asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory"); }
template <bool Transposes> DEVICE void loadMatrices(u32 (&x)[4], const void* row) {
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(sharedAddress(row)) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(sharedAddress(row)) : "memory");
  }
}
#else
#include <emulated_instructions.h>
#endif
