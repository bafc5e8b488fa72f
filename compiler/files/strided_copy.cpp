#include "compiler/files/strided_copy.h"

#include <algorithm>

#include "ir/support/error.h"

namespace ingot {

void copyElements(const Tensor& from, const Tensor& to) {
  INGOT_ASSERT(from.dtype() == to.dtype() && from.sizes() == to.sizes());
  const int64_t width = byteSize(from.dtype());
  struct Axis {
    int64_t size;
    int64_t fromStep;
    int64_t toStep;
    int64_t index = 0;
  };
  std::vector<Axis> axes;
  for (size_t dim = from.sizes().size(); dim-- > 0;) {
    const int64_t size = from.sizes()[dim].value();
    if (size == 0) return;
    if (size > 1)
      axes.push_back({size, from.strides()[dim].value() * width, to.strides()[dim].value() * width});
  }
  const std::byte* source = from.rawData();
  std::byte* destination = to.rawData();
  for (int64_t left = from.numel().value(); left > 0; --left) {
    std::copy_n(source, width, destination);
    for (Axis& axis : axes) {
      const int64_t move = axis.index + 1 < axis.size ? 1 : -axis.index;
      axis.index += move;
      source += move * axis.fromStep;
      destination += move * axis.toStep;
      if (move == 1) break;
    }
  }
}

Tensor toRowMajor(const Tensor& tensor) {
  if (tensor.meta().isContiguous()) return tensor;
  Tensor copy = Tensor::allocate(tensor.dtype(), tensor.sizes());
  copyElements(tensor, copy);
  return copy;
}

}  // namespace ingot
