// Tensor subclasses: wrappers that hold inner tensors and attributes, and say what operators mean for them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dispatch/operator.h"

namespace ingot {

class SubclassCall;

struct SubclassDefinition {
  /// Must depend only on the call's arguments, because tracing runs it again on tensors without data.
  using Rule = std::function<Arg(const SubclassCall&)>;

  /// A Python identifier. Annotations are printed inside it.
  std::string name;
  std::vector<std::string> innerNames;
  /// By operator: "aten.linear.default".
  std::map<std::string, Rule> rules;
  /// For the other operators. Without it they are refused.
  Rule otherwise;
  /// What verbose printing shows of a value. It is given tensors without data.
  std::function<std::string(const Tensor&)> detail;
};

/// A shared handle. Two definitions are two subclasses, whatever their names.
class Subclass {
 public:
  /// Throws Error for a bad name, or a rule for an ATen operator that Ingot does not have.
  explicit Subclass(SubclassDefinition definition);

  const SubclassDefinition& definition() const { return *definition_; }
  bool operator==(const Subclass&) const = default;

  /// `inner` follows the definition's names, and may hold subclasses. Attributes are anything but tensors.
  /// The result looks like the first inner tensor, unless `outer` gives its dtype, sizes and strides.
  Tensor wrap(std::vector<Tensor> inner, Keywords attributes = {},
              std::optional<TensorMeta> outer = std::nullopt) const;
  bool isInstance(const Tensor& tensor) const;
  // These throw Error for a tensor that is not an instance, and for an unknown name.
  Tensor inner(const Tensor& instance, std::string_view name) const;
  Arg attribute(const Tensor& instance, std::string_view name) const;

 private:
  std::shared_ptr<const SubclassDefinition> definition_;
};

/// The user's code that a graph refers to by name.
struct Definitions {
  std::vector<Subclass> subclasses;
  std::vector<Operator> operators;
};

/// A call that has an instance of `subclass()` among its tensors.
class SubclassCall {
 public:
  SubclassCall(Subclass subclass, const Operator& op, const Args& args)
      : subclass_(std::move(subclass)), op_(&op), args_(&args) {}

  const Subclass& subclass() const { return subclass_; }
  /// "aten.add.Tensor".
  const std::string& target() const { return op_->schema.target; }
  /// One for each parameter of the operator's schema, with defaults filled in.
  const Args& args() const { return *args_; }
  Tensor tensor(size_t position) const { return args_->at(position).toTensor(); }

  /// Calls the operator once for each inner name, and wraps the results with the first instance's attributes.
  Arg onEachInner() const;
  /// Calls the operator with `toPlain` of each instance. Refuses to write to an instance or to view one.
  Arg onPlain(const std::function<Tensor(const Tensor&)>& toPlain) const;

 private:
  Subclass subclass_;
  const Operator* op_;
  const Args* args_;
};

}  // namespace ingot
