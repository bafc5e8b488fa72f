#include "runtime/dlpack.h"

#include <dlpack/dlpack.h>

#include <array>

#include "runtime/failure.h"

namespace ingot::rt {
namespace {

/// `kDLBool`, which older headers lack.
constexpr int kBoolCode = 6;
/// In the order of `ingot_dtype`.
constexpr std::array<int, 12> kCodes = {kBoolCode, kDLUInt,   kDLInt,   kDLInt,   kDLInt,     kDLInt,
                                        kDLFloat,  kDLBfloat, kDLFloat, kDLFloat, kDLComplex, kDLComplex};

ingot_dtype dtypeOf(DLDataType type) {
  for (size_t i = 0; i < kCodes.size(); ++i) {
    const auto dtype = static_cast<ingot_dtype>(i);
    if (type.code == kCodes[i] && type.bits == 8 * ingot_dtype_size(dtype) && type.lanes == 1) return dtype;
  }
  fail(INGOT_ERROR_ARGUMENT, "Ingot has no dtype for DLPack's code %d with %d bits and %d lanes", type.code,
       type.bits, type.lanes);
}

}  // namespace

StridedTensor fromDlpack(const void* source, bool allowsCuda) {
  if (source == nullptr) fail(INGOT_ERROR_ARGUMENT, "the tensor argument is null");
  const auto& given = *static_cast<const DLTensor*>(source);
  const DLDeviceType device = given.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLCUDAManaged &&
      (device != kDLCUDA || !allowsCuda)) {
    fail(INGOT_ERROR_ARGUMENT, "the tensor is on a device of DLPack's type %d, but the program takes only %s",
         static_cast<int>(device), allowsCuda ? "CPU and CUDA tensors" : "CPU tensors");
  }
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr))
    fail(INGOT_ERROR_ARGUMENT, "the tensor has no sizes");
  return {{.data = given.data != nullptr ? static_cast<char*>(given.data) + given.byte_offset : nullptr,
           .dtype = dtypeOf(given.dtype),
           .rank = static_cast<size_t>(given.ndim),
           .sizes = given.shape},
          given.strides};
}

}  // namespace ingot::rt
