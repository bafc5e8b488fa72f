#include "ir/dispatch/storage_views.h"

#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

Tensor convert(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : prim::map(ScalarOp::Cast, {x}, dtype);
}

Tensor bitcast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype || x.dtype() == DType::Bool || dtype == DType::Bool) return convert(x, dtype);
  return prim::map(ScalarOp::Bitcast, {x}, dtype);
}

/// A count of elements of `from`, as one of elements of `to`.
Sym recounted(const Sym& count, DType from, DType to, std::string_view role) {
  const Sym result = floorDiv(count * byteSize(from), byteSize(to));
  prim::check(isEqual(result * byteSize(to), count * byteSize(from)),
              fmt::format("{} of {} does not hold whole {} values", role, count.str(), torchName(to)));
  return result;
}

Shape retypedSizes(const TensorMeta& meta, DType dtype) {
  if (meta.rank() == 0) fail("a tensor without dimensions cannot be viewed as a dtype of another size");
  Shape sizes = meta.sizes;
  sizes.back() = recounted(sizes.back(), meta.dtype, dtype, "a last size");
  return sizes;
}

TensorMeta retypedMeta(const TensorMeta& source, DType dtype) {
  TensorMeta meta = source;
  meta.dtype = dtype;
  if (byteSize(dtype) == byteSize(source.dtype)) return meta;
  meta.sizes = retypedSizes(source, dtype);
  if (source.numel() == 0) return TensorMeta::contiguous(dtype, meta.sizes, meta.device);
  if (source.sizes.back() != 1 && source.strides.back() != 1)
    fail("the last stride must be 1 for a view as {}, but is {}", torchName(dtype),
         source.strides.back().str());
  meta.offset = recounted(source.offset, source.dtype, dtype, "an offset");
  meta.strides.back() = 1;
  for (int64_t dim = 0; dim + 1 < meta.rank(); ++dim) {
    if (meta.sizes[dim] != 1)
      meta.strides[dim] = recounted(source.strides[dim], source.dtype, dtype, "a stride");
  }
  return meta;
}

TensorMeta restridedMeta(TensorMeta meta, const Shape& sizes, const Shape& strides, const Sym& shift) {
  if (sizes.size() != strides.size())
    fail("sizes {} and strides {} differ in length", toString(sizes), toString(strides));
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    prim::check(
        isLessEqual(0, min(sizes[dim], strides[dim])),
        fmt::format("sizes {} and strides {} must not be negative", toString(sizes), toString(strides)));
  }
  meta.sizes = sizes;
  meta.strides = strides;
  meta.offset += shift;
  return meta;
}

/// The tracer and the functionalizer take these calls before they get here.
Tensor sharingStorage(const Tensor& self, TensorMeta meta) {
  if (self.keys().empty() || self.keys().highest() > DispatchKey::Meta)
    fail("only a plain tensor has a storage to view");
  return self.hasData() ? Tensor::fromStorage(std::move(meta), self.storage())
                        : Tensor::withoutData(std::move(meta), self.storage());
}

}  // namespace

void addStorageViews(OperatorTable& table) {
  table.add(
      "prim::retype(Tensor(a) self, ScalarType dtype) -> Tensor(a)",
      [](const Tensor& self, DType dtype) { return sharingStorage(self, retypedMeta(self.meta(), dtype)); });
  table.add("prim::restride(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt shift) -> Tensor(a)",
            [](const Tensor& self, const Shape& sizes, const Shape& strides, const Sym& shift) {
              return sharingStorage(self, restridedMeta(self.meta(), sizes, strides, shift));
            });
}

Tensor prim::retype(const Tensor& self, DType dtype) { return call(kRetypeTarget, {self, dtype}).toTensor(); }

Tensor prim::restride(const Tensor& self, const Shape& sizes, const Shape& strides, const Sym& shift) {
  return call(kRestrideTarget, {self, sizes, strides, shift}).toTensor();
}

Sym liesWithin(const TensorMeta& view, const TensorMeta& whole) {
  const Sym first = view.offset - whole.offset;
  Sym last = first;
  for (int64_t dim = 0; dim < view.rank(); ++dim) last += (view.sizes[dim] - 1) * view.strides[dim];
  return max(isEqual(view.numel(), 0), min(isLessEqual(0, first), isLess(last, whole.numel())));
}

Tensor inStorageOrder(const Tensor& x) {
  return prim::reshape(prim::permute(x, strideOrder(x.meta())), {x.numel()});
}

Tensor reinterpreted(const Tensor& x, DType dtype) {
  const int64_t from = byteSize(x.dtype());
  const int64_t to = byteSize(dtype);
  if (from == to) return bitcast(x, dtype);
  const auto onBits = [](ScalarOp op, const Tensor& a, const Tensor& b) {
    return prim::map(op, {a, b}, DType::I64);
  };
  const Shape sizes = retypedSizes(x.meta(), dtype);
  const int64_t partBytes = std::min(from, to);
  const int64_t partCount = std::max(from, to) / partBytes;
  const Tensor shifts = onBits(ScalarOp::Mul, prim::iota(partCount, x.device()), 8 * partBytes);
  Shape parted = to < from ? x.sizes() : sizes;
  parted.emplace_back(to < from ? 1 : partCount);
  Tensor bits = prim::reshape(convert(bitcast(x, bitsType(x.dtype())), DType::I64), parted);
  if (to < from) {
    bits = onBits(ScalarOp::Shr, bits, shifts);
  } else {
    const Tensor parts = onBits(ScalarOp::And, bits, (int64_t{1} << (8 * from)) - 1);
    bits = prim::reduce(onBits(ScalarOp::Shl, parts, shifts), Combiner::Sum, {x.rank()});
  }
  return bitcast(prim::reshape(convert(bits, bitsType(dtype)), sizes), dtype);
}

DType bitsType(DType dtype) {
  const int64_t bytes = byteSize(dtype);
  if (bytes <= 2) return bytes == 1 ? DType::I8 : DType::I16;
  return bytes == 4 ? DType::I32 : DType::I64;
}

}  // namespace ingot
