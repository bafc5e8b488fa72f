#include "runtime/strided.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace ingot::rt {
namespace {

/// Copies the part of both tensors from dimension `dim` on, and moves `dense` past it.
void copyFrom(size_t dim, const ingot_tensor& tensor, std::span<const int64_t> strides, std::byte*& dense,
              std::byte* strided, bool inward) {
  auto bytes = static_cast<int64_t>(ingot_dtype_size(tensor.dtype));
  if (dim < strides.size() && (dim + 1 < strides.size() || strides[dim] != 1)) {
    for (int64_t i = 0; i < tensor.sizes[dim]; ++i)
      copyFrom(dim + 1, tensor, strides, dense, strided + (i * strides[dim] * bytes), inward);
    return;
  }
  for (; dim < tensor.rank; ++dim) bytes *= tensor.sizes[dim];
  std::memcpy(inward ? dense : strided, inward ? strided : dense, static_cast<size_t>(bytes));
  dense += bytes;
}

bool isEmpty(const ingot_tensor& tensor) {
  return std::ranges::any_of(std::span(tensor.sizes, tensor.rank), [](int64_t size) { return size <= 0; });
}

}  // namespace

bool isRowMajor(const ingot_tensor& tensor, const int64_t* strides) {
  int64_t expected = 1;
  for (size_t dim = tensor.rank; dim-- > 0;) {
    if (tensor.sizes[dim] != 1 && strides[dim] != expected) return false;
    if (__builtin_mul_overflow(expected, tensor.sizes[dim], &expected)) return false;
  }
  return true;
}

bool reachOverflows(const ingot_tensor& tensor, const int64_t* strides) {
  if (isEmpty(tensor)) return false;
  int64_t reach = 1;
  for (size_t dim = 0; dim < tensor.rank; ++dim) {
    int64_t span = 0;
    if (strides[dim] == INT64_MIN ||
        __builtin_mul_overflow(tensor.sizes[dim] - 1, std::abs(strides[dim]), &span) ||
        __builtin_add_overflow(reach, span, &reach)) {
      return true;
    }
  }
  return __builtin_mul_overflow(reach, static_cast<int64_t>(ingot_dtype_size(tensor.dtype)), &reach);
}

bool mayOverlapItself(const ingot_tensor& tensor, const int64_t* strides) {
  if (isEmpty(tensor)) return false;
  for (size_t dim = 0; dim < tensor.rank; ++dim) {
    int64_t reach = 0;
    for (size_t other = 0; other < tensor.rank; ++other) {
      if (other != dim && std::abs(strides[other]) <= std::abs(strides[dim]))
        reach += (tensor.sizes[other] - 1) * std::abs(strides[other]);
    }
    if (tensor.sizes[dim] > 1 && std::abs(strides[dim]) <= reach) return true;
  }
  return false;
}

std::span<const std::byte> reachOf(const ingot_tensor& dense, const void* first,
                                   std::span<const int64_t> strides) {
  const auto size = static_cast<int64_t>(ingot_dtype_size(dense.dtype));
  int64_t lowest = 0;
  int64_t highest = 0;
  for (size_t dim = 0; dim < strides.size(); ++dim)
    (strides[dim] < 0 ? lowest : highest) += (dense.sizes[dim] - 1) * strides[dim];
  return {static_cast<const std::byte*>(first) + (lowest * size),
          static_cast<size_t>((highest - lowest + 1) * size)};
}

void copyStrided(const ingot_tensor& dense, void* first, std::span<const int64_t> strides, bool inward) {
  auto* next = static_cast<std::byte*>(dense.data);
  copyFrom(0, dense, strides, next, static_cast<std::byte*>(first), inward);
}

}  // namespace ingot::rt
