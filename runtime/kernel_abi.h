// The whole contract between generated code and the runtime. Internal, but stored artifacts depend on it:
// members and enumerators may only be appended.
#pragma once

#include <cstdint>

namespace ingot::abi {

/// Versions 2 and 4 changed how CUDA kernels are launched, and version 3 added `Helpers::sort`.
inline constexpr uint32_t kVersion = 4;

/// The arena, each weight, each state tensor and the scratch memory start on this boundary. Inputs and
/// outputs are only aligned to their element size.
inline constexpr int64_t kAlignment = 64;

/// The C library functions of the same names, for what has no inline vector form.
enum class MathFunction : uint8_t {
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  Lgamma,
  Pow,
  Atan2,
  Fmod,
  Count
};

inline constexpr int kSortRoom = 4;

struct KernelCall;

struct Helpers {
  /// Reports that the step's check number `check` failed. The kernel goes on with a harmless value, and the
  /// call returns the error once the step has ended.
  void (*fault)(const KernelCall* call, int64_t check, int64_t value, int64_t limit);
  /// Indexed by MathFunction. Functions of one argument ignore the second.
  double (*const* math)(double, double);
  /// Finds the positions that sort `length` signed keys of 4 or 8 bytes stably, and stores at least the
  /// `count` from place `first` on. `positions` has room for `kSortRoom * length`.
  void (*sort)(const void* keys, int64_t keyBytes, int64_t length, int64_t first, int64_t count,
               int64_t* positions);
};

struct KernelCall {
  void* const* buffers;
  const int64_t* sizes;
  const Helpers* helpers;
  /// The runtime's own; generated code never reads it.
  void* owner;
};

/// Computes one tile of a step. Tiles are independent and may run in any order on any thread. `scratch`
/// belongs to the calling thread and holds nothing between tiles.
using Kernel = void (*)(const KernelCall* call, int64_t tile, void* scratch);

}  // namespace ingot::abi
