// The operator table: each operator is a schema and one function over Tensor.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "ir/primitives/primitives.h"
#include "ir/tensor/arg.h"
#include "ir/tensor/schema.h"

namespace ingot {

struct Operator {
  Schema schema;
  /// Takes one argument for each of the schema's parameters. A primitive has none.
  std::function<Arg(const Args&)> body;
  std::optional<Primitive> primitive;
  /// The exemption from storage identity: like `set_`, it may give an argument another storage.
  bool swapsStorage = false;
};

namespace detail {

inline void unpack(const Arg& arg, Arg& out) { out = arg; }
inline void unpack(const Arg& arg, bool& out) { out = arg.toBool(); }
inline void unpack(const Arg& arg, int64_t& out) { out = arg.toInt(); }
inline void unpack(const Arg& arg, Sym& out) { out = arg.toSym(); }
inline void unpack(const Arg& arg, double& out) { out = arg.toDouble(); }
inline void unpack(const Arg& arg, Scalar& out) { out = arg.toScalar(); }
inline void unpack(const Arg& arg, std::string& out) { out = arg.toString(); }
inline void unpack(const Arg& arg, DType& out) { out = arg.toDType(); }
inline void unpack(const Arg& arg, Device& out) { out = arg.toDevice(); }
inline void unpack(const Arg& arg, MemoryFormat& out) { out = arg.toMemoryFormat(); }
inline void unpack(const Arg& arg, Layout& out) { out = arg.toLayout(); }
inline void unpack(const Arg& arg, Tensor& out) { out = arg.toTensor(); }

template <typename T>
void unpack(const Arg& arg, std::vector<T>& out) {
  for (const Arg& item : arg.toList()) {
    T value{};
    unpack(item, value);
    out.push_back(std::move(value));
  }
}

template <typename T>
void unpack(const Arg& arg, std::optional<T>& out) {
  if (!arg.isNone()) unpack(arg, out.emplace());
}

template <typename T>
T unpacked(const Arg& arg) {
  T value{};
  unpack(arg, value);
  return value;
}

template <typename Result, typename... Parameters, size_t... I>
Arg invoke(Result (*function)(Parameters...), [[maybe_unused]] const Args& args, std::index_sequence<I...>) {
  if constexpr (std::is_void_v<Result>) {
    function(unpacked<std::decay_t<Parameters>>(args[I])...);
    return {};
  } else {
    return Arg(function(unpacked<std::decay_t<Parameters>>(args[I])...));
  }
}

}  // namespace detail

class OperatorTable {
 public:
  /// A newly added operator, from which its other forms are derived.
  class Entry {
   public:
    Entry(OperatorTable& table, const Operator& op) : table_(&table), op_(&op) {}
    /// Adds the form that writes the result into the first argument: `add_.Tensor` for `add.Tensor`, unless
    /// `target` names another, such as "aten.__iand__.Tensor".
    Entry inPlace(std::string_view target = {}) const;
    /// Adds the overload that writes the result into a keyword argument `out`.
    Entry out(std::string_view overload = "out") const;
    /// Sets `Operator::swapsStorage`.
    Entry swapsStorage() const;

   private:
    OperatorTable* table_;
    const Operator* op_;
  };

  /// Every operator that Ingot knows.
  static const OperatorTable& builtin();

  /// `function` is a function or a lambda without captures, with one C++ parameter for each of the schema's.
  /// `Tensor?` arrives as an undefined Tensor and other optional types as std::optional. Several results are
  /// returned as a vector.
  template <typename Function>
  Entry add(std::string_view schema, Function function) {
    return addTyped(schema, +function);
  }
  /// For families of operators that share one body.
  Entry addUntyped(std::string_view schema, std::function<Arg(const Args&)> body);
  void addPrimitive(Primitive primitive);
  /// Lets `change` replace the bodies of the operators so far.
  void changeEach(const std::function<void(Operator&)>& change);

  /// By a node's target; null if unknown.
  const Operator* find(std::string_view target) const;
  const std::map<std::string, Operator, std::less<>>& operators() const { return operators_; }

 private:
  template <typename Result, typename... Parameters>
  Entry addTyped(std::string_view schema, Result (*function)(Parameters...)) {
    return addChecked(schema, sizeof...(Parameters), [function](const Args& args) {
      return detail::invoke(function, args, std::index_sequence_for<Parameters...>());
    });
  }
  Entry addChecked(std::string_view schema, size_t parameterCount, std::function<Arg(const Args&)> body);

  std::map<std::string, Operator, std::less<>> operators_;
};

/// Writes the result of an operator's pure form into the argument of its in-place or `out=` form.
Tensor storeResult(const Tensor& destination, Tensor result);

/// Binds the arguments to the schema and dispatches on their keys. An in-place or `out=` operator gives back
/// the very tensor that it was given, with new sizes if the operator changes them.
Arg call(const Operator& op, Args args, const Keywords& keywords = {},
         const std::source_location& where = std::source_location::current());
/// Calls a built-in operator by its target, "aten.add.Tensor".
Arg call(std::string_view target, Args args, const Keywords& keywords = {},
         const std::source_location& where = std::source_location::current());

/// Adds every operator that is not a primitive.
void addAtenOperators(OperatorTable& table);

}  // namespace ingot
