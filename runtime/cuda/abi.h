// The contract between the CUDA back end and the runtime. Internal, but stored artifacts depend on it.
#pragma once

#include <array>
#include <cstdint>

namespace ingot::abi::cuda {

/// Every buffer that a kernel is given starts on this boundary.
inline constexpr uint64_t kAlignment = 16;

/// The `uint32_t` counters that blocks count their arrivals in. They are zero between launches.
inline constexpr uint64_t kCounters = 1024;

/// What a kernel's offset in a variant's image points at. A step launches one block for each of its tiles,
/// and passes its buffers, its size arguments, and a zeroed Fault if it has checks. From version 2 on, it
/// then passes a word that all steps share, or null if the step may run whatever has failed. A step that
/// fails stores the address of its Fault there, and later steps then do nothing. From version 4 on, the
/// counters come last.
struct Kernel {
  /// Where its Module is in the image.
  uint64_t module = 0;
  /// In each block. Before version 4, zero for a library's function, which has no module.
  uint64_t threads = 0;
  /// Dynamic shared memory. Before version 4, the record ends without this.
  uint64_t sharedBytes = 0;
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

/// From version 4 on, a program with checks has a last kernel of this name, which one block runs after a call
/// that the host does not wait for. If a step failed, it fills outputs with 0xff and fills in an empty
/// Notice. It takes the address and the bytes of each of kReportedOutputs, the first step's Fault, the shared
/// word, and the Notice or null.
inline constexpr const char* kFailureReport = "report_failure";
inline constexpr uint64_t kReportedOutputs = 8;

struct Notice {
  Fault fault;
  /// Counted among the steps that have checks.
  uint64_t step = 0;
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
/// addend its layout. From version 4 on, the rank of the algorithm to use follows the sizes, and then come
/// the buffers and the sizes of the step's kernel, which runs if the library cannot.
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
