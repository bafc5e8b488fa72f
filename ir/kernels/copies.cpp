// Kernels that only move elements.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/kernels/elements.h"
#include "ir/kernels/kernels.h"
#include "ir/kernels/loop_nest.h"
#include "ir/primitives/primitive_rules.h"

namespace ingot::kernels {
namespace {

/// Copies in strips, so that a transposition uses each cache line fully before it leaves the cache. `Bytes`
/// is `size` where that is known, and otherwise zero.
template <size_t Bytes>
void copyPlane(const Pointers& at, Loop rows, Loop columns, size_t size) {
  constexpr int64_t kStrip = 32;
  for (int64_t first = 0; first < columns.size; first += kStrip) {
    const int64_t last = std::min(first + kStrip, columns.size);
    for (int64_t row = 0; row < rows.size; ++row) {
      std::byte* to = at[0] + row * rows.steps[0];
      const std::byte* from = at[1] + row * rows.steps[1];
      for (int64_t i = first; i < last; ++i)
        std::memcpy(to + i * columns.steps[0], from + i * columns.steps[1], Bytes == 0 ? size : Bytes);
    }
  }
}

auto planeCopier(int64_t size) {
  switch (size) {
    case 1: return copyPlane<1>;
    case 2: return copyPlane<2>;
    case 4: return copyPlane<4>;
    case 8: return copyPlane<8>;
    default: return copyPlane<0>;
  }
}

Tensor viewOf(const Tensor& tensor, const AffineMap& map) {
  return Tensor::fromStorage(viewMeta(tensor.meta(), map), tensor.storage());
}

void copyToCorner(const Tensor& result, const Shape& corner, const Tensor& source) {
  AffineMap region = identityMap(source.sizes());
  region.offsets = corner;
  copy(viewOf(result, region), source);
}

}  // namespace

void copy(const Tensor& result, const Tensor& source) {
  int64_t size = byteSize(result.dtype());
  LoopNest nest(std::array{result, source});
  Loop columns = nest.takeInnermost();
  if (columns.steps[0] == size && columns.steps[1] == size) {
    // A contiguous run moves as one element.
    size *= columns.size;
    columns = nest.takeInnermost();
  }
  const Loop rows = nest.takeFinestFor(1);
  nest.run([&, copier = planeCopier(size)](const Pointers& at) { copier(at, rows, columns, size); });
}

void fill(const Tensor& result, const Scalar& value) { copy(result, scalarTensor(value, result.dtype())); }

void iota(const Tensor& result) {
  std::iota(result.data<int64_t>(), result.data<int64_t>() + result.numel().value(), int64_t{0});
}

void reshape(const Tensor& result, const Tensor& self) {
  copy(restrided(result, self.sizes(), contiguousStrides(self.sizes())), self);
}

void overwrite(const Tensor& result, const Tensor& self, const Tensor& source, const AffineMap& region) {
  copy(result, self);
  copy(viewOf(result, region), source);
}

void pad(const Tensor& result, const Tensor& self, const Shape& before, const Scalar& value) {
  // A new storage holds zeros already.
  if (!value.is(0) || std::signbit(value.toDouble())) fill(result, value);
  copyToCorner(result, before, self);
}

void concat(const Tensor& result, const std::vector<Tensor>& tensors, int64_t dim) {
  Shape corner(result.rank());
  for (const Tensor& tensor : tensors) {
    copyToCorner(result, corner, tensor);
    corner[dim] += tensor.sizes()[dim];
  }
}

}  // namespace ingot::kernels
