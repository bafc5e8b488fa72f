// Reads and creates NumPy arrays and PyTorch tensors through Python, so neither is needed to build.
#pragma once

#include <ingot/runtime.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot::python {

namespace nb = nanobind;

inline constexpr size_t kMaxRank = 64;
inline constexpr size_t kDTypeCount = INGOT_C128 + 1;

/// The memory of an array, valid while the array lives.
struct View {
  void* data;
  ingot_dtype dtype;
  size_t rank;
  std::array<int64_t, kMaxRank> sizes;

  ingot_tensor tensor() const { return {.data = data, .dtype = dtype, .rank = rank, .sizes = sizes.data()}; }
};

struct NewArray {
  nb::object object;
  std::span<std::byte> bytes;
};

nb::object shapeOf(const ingot_tensor& tensor);

/// NumPy has no bfloat16, so its bits travel as uint16.
class NumPy {
 public:
  NumPy();

  bool owns(nb::handle value) const { return value.type().is(arrayType_); }
  /// False unless the runtime can use the array's memory as it is.
  static bool view(nb::handle array, const ingot_port_info& port, View& view);
  NewArray allocate(const ingot_tensor& like) const;

 private:
  nb::object arrayType_;
  nb::object empty_;
  std::array<nb::object, kDTypeCount> dtypes_;
};

class Torch {
 public:
  explicit Torch(nb::handle module);

  bool owns(nb::handle value) const {
    return value.type().is(tensorType_) || value.type().is(parameterType_);
  }
  /// False unless the runtime can use the tensor's memory as it is.
  bool view(nb::handle tensor, View& view) const;
  NewArray allocate(const ingot_tensor& like) const;
  /// Tells autograd, as an in-place operator would.
  void markWritten(nb::handle tensor) const { incrementVersion_(tensor); }

 private:
  void* dataOf(nb::handle tensor) const;

  nb::object tensorType_;
  nb::object parameterType_;
  nb::object empty_;
  nb::object emptyKeywords_;
  nb::object cpu_;
  nb::object incrementVersion_;
  std::array<nb::object, kDTypeCount> dtypes_;
  // Attribute names, interned once.
  nb::object dataPtr_;
  nb::object dtype_;
  nb::object isContiguous_;
  nb::object isConj_;
  nb::object isCpu_;
  nb::object isNeg_;
  nb::object shape_;
};

}  // namespace ingot::python
