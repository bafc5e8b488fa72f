#include "ir/kernels/elements.h"

#include <cstring>
#include <limits>

#include "ir/kernels/loop_nest.h"

namespace ingot::kernels {
namespace {

// Elements move through memcpy because a mapped file need not align them.
template <typename Stored, typename T, typename Convert = std::identity>
void loadAs(const std::byte* from, int64_t step, int64_t count, T* to, Convert convert = {}) {
  if (std::is_same_v<Stored, T> && step == sizeof(T)) {
    std::memcpy(to, from, count * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, from + i * step, sizeof element);
    to[i] = static_cast<T>(convert(element));  // NOLINT(bugprone-signed-char-misuse): i8 is a number.
  }
}

template <typename Stored, typename T, typename Convert = std::identity>
void storeAs(const T* from, int64_t count, std::byte* to, int64_t step, Convert convert = {}) {
  if (std::is_same_v<Stored, T> && step == sizeof(T)) {
    std::memcpy(to, from, count * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const auto element = static_cast<Stored>(convert(from[i]));
    std::memcpy(to + i * step, &element, sizeof element);
  }
}

template <typename T>
int64_t truncated(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    const bool fits = value >= -0x1p63 && value < 0x1p63;
    if (!fits) return std::numeric_limits<int64_t>::min();
  }
  return static_cast<int64_t>(value);
}

template <typename T>
Tensor borrow(const std::vector<T>& values, const Shape& sizes) {
  // NOLINTNEXTLINE(*-const-cast): a storage has no read-only form.
  const auto bytes = std::as_writable_bytes(std::span(const_cast<T*>(values.data()), values.size()));
  return Tensor::fromStorage(TensorMeta::contiguous(std::is_integral_v<T> ? DType::I64 : DType::F64, sizes),
                             std::make_shared<Storage>(Storage{.bytes = bytes}));
}

}  // namespace

template <typename T>
void load(DType dtype, const std::byte* from, int64_t step, int64_t count, T* to) {
  switch (dtype) {
    case DType::Bool: loadAs<uint8_t>(from, step, count, to, [](uint8_t flag) { return flag != 0; }); break;
    case DType::U8: loadAs<uint8_t>(from, step, count, to); break;
    case DType::I8: loadAs<int8_t>(from, step, count, to); break;
    case DType::I16: loadAs<int16_t>(from, step, count, to); break;
    case DType::I32: loadAs<int32_t>(from, step, count, to); break;
    case DType::I64: loadAs<int64_t>(from, step, count, to); break;
    case DType::F16:
    case DType::BF16:
      loadAs<uint16_t>(from, step, count, to, [dtype](uint16_t bits) { return halfToFloat(dtype, bits); });
      break;
    case DType::F32: loadAs<float>(from, step, count, to); break;
    case DType::F64: loadAs<double>(from, step, count, to); break;
    default: fail("computing with {} is not supported", torchName(dtype));
  }
}

template <typename T>
void store(DType dtype, const T* from, int64_t count, std::byte* to, int64_t step) {
  const auto integer = [](T value) { return truncated(value); };
  switch (dtype) {
    case DType::Bool: storeAs<uint8_t>(from, count, to, step, [](T value) { return value != 0; }); break;
    case DType::U8:
    case DType::I8: storeAs<uint8_t>(from, count, to, step, integer); break;
    case DType::I16: storeAs<int16_t>(from, count, to, step, integer); break;
    case DType::I32: storeAs<int32_t>(from, count, to, step, integer); break;
    case DType::I64: storeAs<int64_t>(from, count, to, step, integer); break;
    case DType::F16:
    case DType::BF16:
      storeAs<uint16_t>(from, count, to, step,
                        [dtype](T value) { return floatToHalf(dtype, static_cast<float>(value)); });
      break;
    case DType::F32: storeAs<float>(from, count, to, step); break;
    case DType::F64: storeAs<double>(from, count, to, step); break;
    default: fail("computing with {} is not supported", torchName(dtype));
  }
}

Tensor scalarTensor(const Scalar& value, DType dtype) {
  Tensor tensor = Tensor::allocate(dtype, {});
  if (value.dtype() == DType::F64) {
    const double real = value.toDouble();
    store(dtype, &real, 1, tensor.rawData(), 0);
  } else {
    const int64_t integer = value.toSym().value();
    store(dtype, &integer, 1, tensor.rawData(), 0);
  }
  return tensor;
}

Tensor pairsOf(const Tensor& tensor) {
  TensorMeta meta = tensor.meta();
  meta.dtype = partType(meta.dtype);
  meta.offset *= 2;
  for (Sym& stride : meta.strides) stride *= 2;
  meta.sizes.emplace_back(2);
  meta.strides.emplace_back(1);
  return Tensor::fromStorage(std::move(meta), tensor.storage());
}

Tensor restrided(const Tensor& tensor, Shape sizes, Shape strides) {
  TensorMeta meta = tensor.meta();
  meta.sizes = std::move(sizes);
  meta.strides = std::move(strides);
  return Tensor::fromStorage(std::move(meta), tensor.storage());
}

template <typename T>
std::vector<T> readAll(const Tensor& tensor, const Shape& sizes) {
  std::vector<T> values(product(sizes).value());
  LoopNest nest(std::array{borrow(values, sizes), tensor});
  const Loop row = nest.takeInnermost();
  nest.run([&, dtype = tensor.dtype()](const Pointers& at) {
    load(dtype, at[1], row.steps[1], row.size, reinterpret_cast<T*>(at[0]));
  });
  return values;
}

template <typename T>
void writeAll(const Tensor& tensor, const std::vector<T>& values) {
  LoopNest nest(std::array{borrow(values, tensor.sizes()), tensor});
  const Loop row = nest.takeInnermost();
  nest.run([&, dtype = tensor.dtype()](const Pointers& at) {
    store(dtype, reinterpret_cast<const T*>(at[0]), row.size, at[1], row.steps[1]);
  });
}

template void load(DType, const std::byte*, int64_t, int64_t, float*);
template void load(DType, const std::byte*, int64_t, int64_t, double*);
template void load(DType, const std::byte*, int64_t, int64_t, int64_t*);
template void store(DType, const float*, int64_t, std::byte*, int64_t);
template void store(DType, const double*, int64_t, std::byte*, int64_t);
template void store(DType, const int64_t*, int64_t, std::byte*, int64_t);
template std::vector<double> readAll(const Tensor&, const Shape&);
template std::vector<int64_t> readAll(const Tensor&, const Shape&);
template void writeAll(const Tensor&, const std::vector<double>&);
template void writeAll(const Tensor&, const std::vector<int64_t>&);

}  // namespace ingot::kernels
