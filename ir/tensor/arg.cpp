#include "ir/tensor/arg.h"

#include <array>
#include <bit>

#include "ir/support/error.h"

namespace ingot {
namespace {

[[noreturn]] void mismatch(const Arg& arg, std::string_view wanted) {
  constexpr std::array kKinds = {"None",     "a bool",  "an integer", "a float",
                                 "a string", "a dtype", "a device",   "a memory format",
                                 "a layout", "a node",  "a tensor",   "a list"};
  static_assert(kKinds.size() == std::variant_size_v<Arg::Variant>);
  fail("expected {}, but got {}", wanted, kKinds[arg.variant().index()]);
}

template <typename T>
const T& expect(const Arg& arg, std::string_view wanted) {
  const T* value = arg.getIf<T>();
  if (value == nullptr) mismatch(arg, wanted);
  return *value;
}

template <typename T>
std::vector<T> convertItems(const Arg& arg, T (Arg::*convert)() const) {
  std::vector<T> items;
  items.reserve(arg.toList().size());
  for (const Arg& item : arg.toList()) items.push_back((item.*convert)());
  return items;
}

Arg::Variant fromScalar(const Scalar& value) {
  if (value.dtype() == DType::Bool) return Arg::Variant(std::in_place_type<bool>, !value.is(0));
  if (value.dtype() == DType::I64) return value.toSym();
  return Arg::Variant(std::in_place_type<double>, value.toDouble());
}

Arg::Variant fromTensor(const Tensor& value) {
  if (!value.defined()) return {};
  return value.isNumber() ? fromScalar(value.number()) : Arg::Variant(std::in_place_type<Tensor>, value);
}

}  // namespace

Arg::Arg() = default;
Arg::Arg(bool value) : value_(std::in_place_type<bool>, value) {}
Arg::Arg(Sym value) : value_(std::in_place_type<Sym>, std::move(value)) {}
Arg::Arg(double value) : value_(std::in_place_type<double>, value) {}
Arg::Arg(const Scalar& value) : value_(fromScalar(value)) {}
Arg::Arg(std::string value) : value_(std::move(value)) {}
Arg::Arg(DType value) : value_(value) {}
Arg::Arg(Device value) : value_(std::move(value)) {}
Arg::Arg(MemoryFormat value) : value_(value) {}
Arg::Arg(Layout value) : value_(value) {}
Arg::Arg(Node* value) : value_(std::in_place_type<Node*>, value) {}
Arg::Arg(const Tensor& value) : value_(fromTensor(value)) {}
Arg::Arg(List items) : value_(std::in_place_type<List>, std::move(items)) {}
Arg::Arg(const Arg& other) = default;
Arg::Arg(Arg&& other) noexcept = default;
Arg::~Arg() = default;

// Through a temporary, because `other` may be an item of this list.
Arg& Arg::operator=(const Arg& other) { return *this = Arg(other); }

Arg& Arg::operator=(Arg&& other) noexcept {
  Variant taken = std::move(other.value_);
  value_ = std::move(taken);
  return *this;
}

bool Arg::toBool() const { return is<Sym>() ? toInt() != 0 : expect<bool>(*this, "a bool"); }
Sym Arg::toSym() const { return is<bool>() ? Sym(toBool()) : expect<Sym>(*this, "an integer"); }
double Arg::toDouble() const { return toScalar().toDouble(); }

Scalar Arg::toScalar() const {
  if (is<bool>()) return toBool();
  if (is<Sym>()) return toSym();
  return expect<double>(*this, "a number");
}

const std::string& Arg::toString() const { return expect<std::string>(*this, "a string"); }
DType Arg::toDType() const { return expect<DType>(*this, "a dtype"); }
const Device& Arg::toDevice() const { return expect<Device>(*this, "a device"); }
MemoryFormat Arg::toMemoryFormat() const { return expect<MemoryFormat>(*this, "a memory format"); }
Layout Arg::toLayout() const { return expect<Layout>(*this, "a layout"); }
Node* Arg::toNode() const { return expect<Node*>(*this, "a node"); }

Tensor Arg::toTensor() const {
  if (isNone()) return {};
  if (is<bool>() || is<Sym>() || is<double>()) return toScalar();
  return expect<Tensor>(*this, "a tensor");
}

const Arg::List& Arg::toList() const { return expect<List>(*this, "a list"); }
Shape Arg::toShape() const { return convertItems(*this, &Arg::toSym); }
Dims Arg::toDims() const { return convertItems(*this, &Arg::toInt); }
std::vector<Tensor> Arg::toTensors() const { return convertItems(*this, &Arg::toTensor); }

void Arg::forEachLeaf(const std::function<void(const Arg&)>& visit) const {
  if (!is<List>()) {
    visit(*this);
    return;
  }
  for (const Arg& item : toList()) item.forEachLeaf(visit);
}

Arg Arg::mapLeaves(const std::function<Arg(const Arg&)>& replace) const {
  if (!is<List>()) return replace(*this);
  List items;
  items.reserve(toList().size());
  for (const Arg& item : toList()) items.push_back(item.mapLeaves(replace));
  return items;
}

bool Arg::operator==(const Arg& other) const {
  if (value_.index() != other.value_.index()) return false;
  return std::visit(
      [&]<typename T>(const T& left) {
        const T& right = std::get<T>(other.value_);
        if constexpr (std::is_same_v<T, double>) {
          return std::bit_cast<uint64_t>(left) == std::bit_cast<uint64_t>(right);
        } else if constexpr (std::is_same_v<T, Tensor>) {
          return left.impl() == right.impl();
        } else {
          return left == right;
        }
      },
      value_);
}

uint64_t Arg::hash() const {
  const auto content = []<typename T>(const T& value) -> uint64_t {
    if constexpr (std::is_same_v<T, Sym>) {
      return value.hash();
    } else if constexpr (std::is_same_v<T, Device>) {
      return std::hash<std::string>()(value.type);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return std::hash<const TensorImpl*>()(value.impl().get());
    } else if constexpr (std::is_same_v<T, List>) {
      uint64_t hash = value.size();
      for (const Arg& item : value) hash = combineHash(hash, item.hash());
      return hash;
    } else {
      return std::hash<T>()(value);
    }
  };
  return combineHash(value_.index(), std::visit(content, value_));
}

}  // namespace ingot
