// The tensor that operators are written over, whether it holds data, only metadata, or a node being traced.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <source_location>
#include <span>
#include <string>

#include "ir/tensor/scalar.h"
#include "ir/tensor/tensor_meta.h"

namespace ingot {

/// In rising priority: a call goes to the highest key among its tensors.
enum class DispatchKey : uint8_t { Dense, Meta, Trace, Functionalize, Subclass };

class DispatchKeys {
 public:
  constexpr DispatchKeys() = default;
  constexpr DispatchKeys(std::initializer_list<DispatchKey> keys) {
    for (const DispatchKey key : keys) bits_ |= bit(key);
  }
  constexpr bool has(DispatchKey key) const { return (bits_ & bit(key)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr DispatchKeys& operator|=(DispatchKeys other) {
    bits_ |= other.bits_;
    return *this;
  }
  /// The set must not be empty.
  DispatchKey highest() const;
  /// "{Functionalize, Trace}".
  std::string str() const;

 private:
  static constexpr unsigned bit(DispatchKey key) { return 1U << static_cast<unsigned>(key); }
  unsigned bits_ = 0;
};

/// What aliases share. Tensors without data have one too, so that aliasing is known under every key.
struct Storage {
  std::span<std::byte> bytes;
  /// Keeps `bytes` alive: an allocation or a mapped file.
  std::shared_ptr<void> owner;
  /// Counts writes.
  uint64_t version = 0;
  /// Conditions on sizes that only a write makes necessary.
  std::vector<Guard> guardsOnWrite;
  /// For tensors without data, whose `bytes` say nothing: whether the storage is known to hold no element.
  bool isEmpty = false;

  /// Zeroed, and aligned for any element type.
  static std::shared_ptr<Storage> allocate(int64_t size);
};

/// Keys whose tensors need more state derive from this.
struct TensorImpl {
  TensorImpl(TensorMeta meta, DispatchKeys keys, std::shared_ptr<Storage> storage)
      : meta(std::move(meta)), keys(keys), storage(std::move(storage)) {}
  TensorImpl(const TensorImpl&) = delete;
  TensorImpl& operator=(const TensorImpl&) = delete;
  virtual ~TensorImpl() = default;

  /// Makes every handle of this tensor mean `other`, which has the same keys and handler.
  virtual void become(const TensorImpl& other) {
    meta = other.meta;
    storage = other.storage;
  }

  TensorMeta meta;
  DispatchKeys keys;
  std::shared_ptr<Storage> storage;
};

/// A shared handle. A number converts to a "number tensor", which has no keys, no dimensions and the lowest
/// rank in type promotion, as when a Python number fills a `Tensor` parameter.
class Tensor {
 public:
  /// Undefined: stands for `None`.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<TensorImpl> impl) : impl_(std::move(impl)) {}
  // NOLINTBEGIN(google-explicit-constructor)
  Tensor(const Scalar& number);
  Tensor(const Sym& number) : Tensor(Scalar(number)) {}
  template <typename T>
    requires std::integral<T> || std::floating_point<T>
  Tensor(T number) : Tensor(Scalar(number)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Dense, contiguous and zeroed.
  static Tensor allocate(DType dtype, Shape sizes);
  /// Dense and zeroed, with the given strides and offset.
  static Tensor allocate(TensorMeta meta);
  /// Dense. Throws Error unless every element lies inside `storage`.
  static Tensor fromStorage(TensorMeta meta, std::shared_ptr<Storage> storage);
  /// Metadata only, with a storage of its own unless one is given.
  static Tensor withoutData(TensorMeta meta, std::shared_ptr<Storage> storage = nullptr);

  bool defined() const { return impl_ != nullptr; }
  const std::shared_ptr<TensorImpl>& impl() const { return impl_; }
  const TensorMeta& meta() const;
  DispatchKeys keys() const;
  const std::shared_ptr<Storage>& storage() const;

  DType dtype() const { return meta().dtype; }
  const Device& device() const { return meta().device; }
  const Shape& sizes() const { return meta().sizes; }
  const Shape& strides() const { return meta().strides; }
  int64_t rank() const { return meta().rank(); }
  Sym numel() const { return meta().numel(); }
  /// `dim` may be negative.
  const Sym& size(int64_t dim) const;

  // These read the device and not the keys, so a wrapper answers as the tensor inside it does.
  bool isCpu() const { return device().type == "cpu"; }
  bool isCuda() const { return device().type == "cuda"; }
  bool isMeta() const { return device().type == "meta"; }

  bool isSubclass() const { return keys().has(DispatchKey::Subclass); }
  bool isNumber() const { return defined() && keys().empty(); }
  const Scalar& number() const;

  bool hasData() const { return defined() && keys().has(DispatchKey::Dense); }
  /// The first element of a dense tensor.
  std::byte* rawData() const;
  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(rawData());
  }
  /// The elements of a dense, contiguous tensor.
  std::span<std::byte> bytes() const;

  /// The only element. Under the tracer it is not known, and the Error says where it was asked for.
  template <typename T>
    requires std::integral<T> || std::floating_point<T>
  T item(const std::source_location& where = std::source_location::current()) const {
    const Scalar value = onlyElement(where);
    if constexpr (std::floating_point<T> || std::same_as<T, bool>) {
      return static_cast<T>(value.toDouble());
    } else {
      return static_cast<T>(value.toSym().value());
    }
  }

 private:
  Scalar onlyElement(const std::source_location& where) const;

  std::shared_ptr<TensorImpl> impl_;
};

/// Maps a possibly negative `dim` into [0, rank), or throws Error. Rank 0 admits 0 and -1, as in PyTorch.
int64_t wrapDim(int64_t dim, int64_t rank);

}  // namespace ingot
