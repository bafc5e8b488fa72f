#include "ir/tensor/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "ir/support/error.h"
#include "ir/sym/authorship.h"

namespace ingot {
namespace {

struct NumberImpl : TensorImpl {
  explicit NumberImpl(Scalar value)
      : TensorImpl({.dtype = value.dtype()}, {}, nullptr), number(std::move(value)) {}
  Scalar number;
};

/// The lowest element position and the one after the highest; equal for an empty tensor.
std::pair<int64_t, int64_t> reach(const TensorMeta& meta) {
  if (meta.sizes.size() != meta.strides.size()) fail("{} has not one stride for each size", meta.str());
  Sym low = meta.offset;
  Sym high = meta.offset + 1;
  for (size_t dim = 0; dim < meta.sizes.size(); ++dim) {
    if (meta.sizes[dim].value() < 0) fail("{} has a negative size", meta.str());
    const Sym span = (meta.sizes[dim] - 1) * meta.strides[dim];
    (span.value() < 0 ? low : high) += span;
  }
  if (meta.numel() == 0) return {0, 0};
  return {low.value(), high.value()};
}

/// Faulting in small pages costs several times as much as copying weights into them.
void preferHugePages([[maybe_unused]] void* memory, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20U;
  if (std::align(kHugePage, kHugePage, memory, size) != nullptr)
    madvise(memory, size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace

DispatchKey DispatchKeys::highest() const {
  INGOT_ASSERT(!empty());
  return static_cast<DispatchKey>(std::bit_width(bits_) - 1);
}

std::string DispatchKeys::str() const {
  constexpr std::array kNames = {"Dense", "Meta", "Trace", "Functionalize", "Subclass"};
  std::string text;
  for (size_t key = kNames.size(); key-- > 0;) {
    if (has(static_cast<DispatchKey>(key)))
      text += fmt::format("{}{}", text.empty() ? "" : ", ", kNames[key]);
  }
  return "{" + text + "}";
}

std::shared_ptr<Storage> Storage::allocate(int64_t size) {
  // calloc leaves large blocks untouched until they are written.
  void* memory = std::calloc(std::max<int64_t>(size, 1), 1);
  if (memory == nullptr) fail("out of memory: a tensor needs {} bytes", size);
  preferHugePages(memory, size);
  return std::make_shared<Storage>(
      Storage{.bytes = {static_cast<std::byte*>(memory), static_cast<size_t>(size)},
              .owner = std::shared_ptr<void>(memory, std::free)});
}

Tensor::Tensor(const Scalar& number) : impl_(std::make_shared<NumberImpl>(number)) {}

Tensor Tensor::allocate(DType dtype, Shape sizes) {
  return allocate(TensorMeta::contiguous(dtype, std::move(sizes)));
}

Tensor Tensor::allocate(TensorMeta meta) {
  const Sym bytes = Sym(reach(meta).second) * byteSize(meta.dtype);
  return fromStorage(std::move(meta), Storage::allocate(bytes.value()));
}

Tensor Tensor::fromStorage(TensorMeta meta, std::shared_ptr<Storage> storage) {
  const auto [low, high] = reach(meta);
  if (low < 0 || high > std::ssize(storage->bytes) / byteSize(meta.dtype)) {
    fail("{} at offset {} does not fit in its storage of {} bytes", meta.str(), meta.offset.str(),
         storage->bytes.size());
  }
  return Tensor(
      std::make_shared<TensorImpl>(std::move(meta), DispatchKeys{DispatchKey::Dense}, std::move(storage)));
}

Tensor Tensor::withoutData(TensorMeta meta, std::shared_ptr<Storage> storage) {
  const AuthorScope own(kIngotCode);
  if (!storage) storage = std::make_shared<Storage>(Storage{.isEmpty = meta.numel() == 0});
  return Tensor(
      std::make_shared<TensorImpl>(std::move(meta), DispatchKeys{DispatchKey::Meta}, std::move(storage)));
}

const TensorMeta& Tensor::meta() const {
  if (!defined()) fail("expected a tensor, but got None");
  return impl_->meta;
}

DispatchKeys Tensor::keys() const { return defined() ? impl_->keys : DispatchKeys(); }

const std::shared_ptr<Storage>& Tensor::storage() const {
  INGOT_ASSERT(defined());
  return impl_->storage;
}

const Sym& Tensor::size(int64_t dim) const {
  if (rank() == 0) fail("dimension {} was asked of a tensor with no dimensions", dim);
  return sizes()[wrapDim(dim, rank())];
}

const Scalar& Tensor::number() const {
  INGOT_ASSERT(isNumber());
  return static_cast<const NumberImpl&>(*impl_).number;
}

std::byte* Tensor::rawData() const {
  if (!hasData())
    fail("the data of {} is needed, but it has none: its keys are {}", meta().str(), keys().str());
  std::byte* start = impl_->storage->bytes.data();
  return numel() == 0 ? start : start + meta().offset.value() * byteSize(dtype());
}

std::span<std::byte> Tensor::bytes() const {
  INGOT_ASSERT(meta().isContiguous());
  return {rawData(), static_cast<size_t>(numel().value() * byteSize(dtype()))};
}

int64_t wrapDim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (dim < -count || dim >= count) {
    fail("dimension {} is out of range: expected one in [{}, {}]", dim, -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

}  // namespace ingot
