// An operator's argument or result.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor/tensor.h"

namespace ingot {

struct Node;

// NOLINTBEGIN(google-explicit-constructor, misc-no-recursion): an Arg is whatever Python could pass.
/// In a graph an Arg refers to nodes and holds no tensor; in a call it is the other way round.
class Arg {
 public:
  using List = std::vector<Arg>;
  /// Integers are Syms. A symbolic boolean is a Sym too.
  using Variant = std::variant<std::monostate, bool, Sym, double, std::string, DType, Device, MemoryFormat,
                               Layout, Node*, Tensor, List>;

  /// None.
  Arg();
  Arg(std::nullopt_t) : Arg() {}
  Arg(bool value);
  Arg(Sym value);
  template <std::integral T>
  Arg(T value) : Arg(Sym(value)) {}
  Arg(double value);
  Arg(const Scalar& value);
  Arg(std::string value);
  Arg(const char* value) : Arg(std::string(value)) {}
  Arg(DType value);
  Arg(Device value);
  Arg(MemoryFormat value);
  Arg(Layout value);
  Arg(Node* value);
  /// An undefined tensor becomes None, and a number tensor its number.
  Arg(const Tensor& value);
  Arg(List items);
  template <typename T>
  Arg(const std::vector<T>& items) : Arg(List(items.begin(), items.end())) {}
  template <typename T>
  Arg(const std::optional<T>& value) : Arg(value ? Arg(*value) : Arg()) {}

  // Out of line, because copying the variant inline would slow the build of every operator.
  Arg(const Arg& other);
  Arg(Arg&& other) noexcept;
  Arg& operator=(const Arg& other);
  Arg& operator=(Arg&& other) noexcept;
  ~Arg();

  const Variant& variant() const { return value_; }
  bool isNone() const { return is<std::monostate>(); }
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  /// Null unless exactly a `T`.
  template <typename T>
  const T* getIf() const {
    return std::get_if<T>(&value_);
  }

  // Each converts as PyTorch's argument parser does, or throws Error saying what was found.
  bool toBool() const;
  Sym toSym() const;
  int64_t toInt() const { return toSym().value(); }
  double toDouble() const;
  Scalar toScalar() const;
  const std::string& toString() const;
  DType toDType() const;
  const Device& toDevice() const;
  MemoryFormat toMemoryFormat() const;
  Layout toLayout() const;
  Node* toNode() const;
  /// None gives an undefined tensor, and a number a number tensor.
  Tensor toTensor() const;
  const List& toList() const;
  Shape toShape() const;
  Dims toDims() const;
  std::vector<Tensor> toTensors() const;

  /// Visits everything that is not a list, in order.
  void forEachLeaf(const std::function<void(const Arg&)>& visit) const;
  Arg mapLeaves(const std::function<Arg(const Arg&)>& replace) const;

  /// Nodes and tensors compare by identity and floats by their bits, so 0.0 is not -0.0 and NaN is itself.
  bool operator==(const Arg& other) const;
  uint64_t hash() const;

 private:
  Variant value_;
};
// NOLINTEND(google-explicit-constructor, misc-no-recursion)

using Args = Arg::List;

struct Keyword {
  std::string name;
  Arg value;
  bool operator==(const Keyword&) const = default;
};
using Keywords = std::vector<Keyword>;

}  // namespace ingot
