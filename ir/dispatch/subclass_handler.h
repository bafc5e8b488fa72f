// The Subclass key: a call runs the rule of a subclass among its tensors.
#pragma once

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/subclass.h"

namespace ingot {

// A graph keeps a subclass's structure in these two calls, whose keywords are its attributes and whose
// annotations give its name. So text and JSON keep it too, and its weights are saved as plain tensors.
/// From a list of inner tensors to an instance.
inline constexpr std::string_view kWrapTarget = "ingot.wrap.default";
/// From an instance to the list of its inner tensors.
inline constexpr std::string_view kInnerTarget = "ingot.inner.default";

/// Has no key but Subclass, and a storage that holds nothing.
struct SubclassTensor : TensorImpl {
  SubclassTensor(TensorMeta meta, Subclass subclass, std::vector<Tensor> inner, Keywords attributes)
      : TensorImpl(std::move(meta), {DispatchKey::Subclass}, std::make_shared<Storage>()),
        subclass(std::move(subclass)),
        inner(std::move(inner)),
        attributes(std::move(attributes)) {}

  static const SubclassTensor& of(const Tensor& instance);
  /// The same subclass, attributes and metadata around other tensors.
  Tensor around(std::vector<Tensor> replacements) const;

  Subclass subclass;
  std::vector<Tensor> inner;
  Keywords attributes;
};

Handler& subclassHandler();

/// Visits the tensors that are not subclasses, at any depth.
void forEachPlainTensor(const Args& values, const std::function<void(const Tensor&)>& visit);
/// Also gives each one's path, such as `name`.values.
void forEachPlainTensor(const std::string& name, const Tensor& tensor,
                        const std::function<void(const std::string& path, const Tensor&)>& visit);
/// Replaces them, and builds the subclasses anew around the replacements.
Tensor mapPlainTensors(const Tensor& tensor, const std::function<Tensor(const Tensor&)>& replace);

/// Empty for a plain tensor, and for a subclass without a detail printer.
std::string subclassDetail(const Tensor& tensor);

}  // namespace ingot
