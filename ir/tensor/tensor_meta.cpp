#include "ir/tensor/tensor_meta.h"

#include <algorithm>
#include <numeric>

#include "ir/support/error.h"
#include "ir/sym/authorship.h"

namespace ingot {
namespace {

std::optional<Dims> dimensionOrder(size_t rank, MemoryFormat format) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve) return order;
  if (rank != (format == MemoryFormat::ChannelsLast ? 4 : 5)) return std::nullopt;
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

std::string Device::str() const { return index ? fmt::format("{}:{}", type, *index) : type; }

TensorMeta TensorMeta::contiguous(DType dtype, Shape sizes, Device device) {
  Shape strides = contiguousStrides(sizes);
  return {
      .dtype = dtype, .sizes = std::move(sizes), .strides = std::move(strides), .device = std::move(device)};
}

bool TensorMeta::isContiguous(MemoryFormat format) const {
  const AuthorScope own(kIngotCode);
  const auto order = dimensionOrder(sizes.size(), format);
  if (!order) return false;
  if (format == MemoryFormat::Contiguous && numel() == 0) return true;
  const Shape expected = stridesInOrder(sizes, *order);
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != 1 && strides[dim] != expected[dim]) return false;
  }
  return true;
}

std::string TensorMeta::str() const {
  const std::string plain =
      fmt::format("{}{}{}{}", shortName(dtype), toString(sizes), toString(strides), device.str());
  return subclass.empty() ? plain : fmt::format("{}({})", subclass, plain);
}

Shape contiguousStrides(std::span<const Sym> sizes, MemoryFormat format) {
  const auto order = dimensionOrder(sizes.size(), format);
  if (!order) {
    fail("the channels-last format needs {} dimensions, but the sizes are {}",
         format == MemoryFormat::ChannelsLast ? 4 : 5, toString(sizes));
  }
  return stridesInOrder(sizes, *order);
}

Shape stridesInOrder(std::span<const Sym> sizes, std::span<const int64_t> order) {
  const AuthorScope own(kIngotCode);
  Shape strides(sizes.size());
  Sym stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    if (sizes[order[i]] != 0) stride *= sizes[order[i]];
  }
  return strides;
}

}  // namespace ingot
