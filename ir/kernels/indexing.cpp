// Gather and scatter.
#include <cstring>

#include "ir/kernels/elements.h"
#include "ir/kernels/kernels.h"

namespace ingot::kernels {
namespace {

/// For each position in `sizes`, how many elements from the start of `indexed` the indices point.
Dims offsetsOf(const TensorMeta& indexed, const std::vector<Tensor>& indices, const Shape& sizes, bool wrap) {
  Dims offsets(product(sizes).value());
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    const int64_t size = indexed.sizes[dim].value();
    const int64_t stride = indexed.strides[dim].value();
    const Dims values = readAll<int64_t>(indices[dim], sizes);
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t index = wrap && values[i] < 0 ? values[i] + size : values[i];
      if (index < 0 || index >= size) {
        fail("index {} is out of range for dimension {} with size {}", values[i], dim, size);
      }
      offsets[i] += index * stride;
    }
  }
  return offsets;
}

}  // namespace

void gather(const Tensor& result, const Tensor& self, const std::vector<Tensor>& indices, bool wrap) {
  const int64_t size = byteSize(self.dtype());
  const std::byte* from = self.rawData();
  std::byte* to = result.rawData();
  for (const int64_t offset : offsetsOf(self.meta(), indices, result.sizes(), wrap)) {
    std::memcpy(to, from + offset * size, size);
    to += size;
  }
}

void scatter(const Tensor& result, const Tensor& self, const std::vector<Tensor>& indices,
             const Tensor& source, std::optional<Combiner> combiner, bool wrap) {
  if (combiner) {
    const Dims offsets =
        offsetsOf(TensorMeta::contiguous(self.dtype(), self.sizes()), indices, source.sizes(), wrap);
    withAccumulator(self.dtype(), [&, combiner = *combiner]<typename T>(T) {
      std::vector<T> values = readAll<T>(self);
      const std::vector<T> updates = readAll<T>(source);
      for (size_t i = 0; i < offsets.size(); ++i)
        values[offsets[i]] = combine(combiner, values[offsets[i]], updates[i]);
      writeAll(result, values);
    });
    return;
  }
  copy(result, self);
  const int64_t size = byteSize(self.dtype());
  const Tensor updates = prim::copy(source, contiguousStrides(source.sizes()));
  const std::byte* from = updates.rawData();
  std::byte* to = result.rawData();
  for (const int64_t offset : offsetsOf(result.meta(), indices, source.sizes(), wrap)) {
    std::memcpy(to + offset * size, from, size);
    from += size;
  }
}

}  // namespace ingot::kernels
