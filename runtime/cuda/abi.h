// The contract between the CUDA back end and the runtime. Internal, but stored artifacts depend on it.
#pragma once

#include <array>
#include <cstdint>

namespace ingot::abi::cuda {

/// Every buffer that a kernel is given starts on this boundary.
inline constexpr uint64_t kAlignment = 16;

/// What a kernel's offset in a variant's image points at. A step launches one block for each of its tiles,
/// and passes its buffers, its size arguments, and a zeroed Fault if it has checks. From version 2 on, it
/// then passes a word that all steps share, or null if none has checks. A step that fails stores the address
/// of its Fault there, and later steps then do nothing.
struct Kernel {
  /// Where its Module is in the image.
  uint64_t module = 0;
  /// In each block. Zero for a library's function, which has no module.
  uint64_t threads = 0;
};

/// Comes just after a module's source and just before its code, a cubin or PTX. Both end with a NUL.
struct Module {
  static constexpr std::array<char, 8> kMagic = {'I', 'N', 'G', 'O', 'T', '.', 'c', 'u'};
  std::array<char, 8> magic = kMagic;
  /// How far before this record the source starts. Only debuggers and the emulator read that.
  uint64_t sourceBytes = 0;
};

struct Fault {
  /// Counted from 1.
  uint64_t check = 0;
  int64_t value = 0;
  int64_t limit = 0;
};

/// Row-major unless transposed. Sizes count elements.
template <typename Size>
struct Matrix {
  Size offset;
  Size transposed;
  /// Between rows, or between columns if transposed.
  Size leading;
  Size batchStride;
};

/// The size arguments of a library call, `result = left * right + bias + addend`. Its buffers are left,
/// right, result, and then the bias and the addend if it has them. Those two have the result's type, and the
/// addend its layout.
template <typename Size>
struct Matmul {
  Size batch;
  Size rows;
  Size columns;
  Size depth;
  /// As `ingot_dtype`.
  Size operandType;
  Size resultType;
  Size allowsTf32;
  Size hasBias;
  Size hasAddend;
  Matrix<Size> left;
  Matrix<Size> right;
  Matrix<Size> result;

  template <typename Visit>
  void forEach(Visit visit) {
    for (Size* size :
         {&batch, &rows, &columns, &depth, &operandType, &resultType, &allowsTf32, &hasBias, &hasAddend})
      visit(*size);
    for (Matrix<Size>* matrix : {&left, &right, &result}) {
      for (Size* size : {&matrix->offset, &matrix->transposed, &matrix->leading, &matrix->batchStride})
        visit(*size);
    }
  }
};

}  // namespace ingot::abi::cuda
