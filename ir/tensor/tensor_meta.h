// What is known of a tensor without its data, and PyTorch's rules for strides.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/sym/sym.h"
#include "ir/tensor/dtype.h"

namespace ingot {

using Dims = std::vector<int64_t>;

struct Device {
  /// "cpu", "cuda", "meta" or any other of PyTorch's device types.
  std::string type = "cpu";
  std::optional<int> index;

  /// "cpu", "cuda:0".
  std::string str() const;
  bool operator==(const Device&) const = default;
};

enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
enum class Layout : uint8_t {
  Strided,
  SparseCoo,
  SparseCsr,
  SparseCsc,
  SparseBsr,
  SparseBsc,
  Mkldnn,
  Jagged
};

struct TensorMeta {
  DType dtype = DType::F32;
  Shape sizes;
  /// In elements. Logical only: they decide what aliases, not how compiled code lays data out.
  Shape strides;
  Sym offset;
  Device device;
  /// The tensor subclass's name; empty for a plain tensor or a parameter.
  std::string subclass;

  static TensorMeta contiguous(DType dtype, Shape sizes, Device device = {});

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  Sym numel() const { return product(sizes); }
  /// As PyTorch decides it, taking symbolic sizes to be neither 0 nor 1.
  bool isContiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  /// The annotation: `f32[8, 256][256, 1]cpu` or `DTensor(f32[8, 256][256, 1]cuda:0)`.
  std::string str() const;
  bool operator==(const TensorMeta&) const = default;
};

Shape contiguousStrides(std::span<const Sym> sizes, MemoryFormat format = MemoryFormat::Contiguous);
/// Dense strides that lay dimensions out in `order`, outermost first.
Shape stridesInOrder(std::span<const Sym> sizes, std::span<const int64_t> order);

}  // namespace ingot
