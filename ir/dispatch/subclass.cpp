#include "ir/dispatch/subclass.h"

#include <algorithm>

#include "ir/dispatch/subclass_handler.h"
#include "ir/support/error.h"
#include "ir/support/identifier.h"

namespace ingot {
namespace {

void checkNames(const SubclassDefinition& definition) {
  const std::string& name = definition.name;
  if (!python::isIdentifier(name) || name == "Sym" || name == "None")
    fail("'{}' cannot be the name of a subclass", name);
  if (definition.innerNames.empty()) fail("the subclass {} needs at least one inner tensor", name);
  for (const std::string& inner : definition.innerNames) {
    if (!python::isIdentifier(inner) || std::ranges::count(definition.innerNames, inner) > 1) {
      fail("the inner tensors of {} need distinct identifiers as names, but one is '{}'", name, inner);
    }
  }
}

void checkAttributes(const std::string& subclass, const Keywords& attributes) {
  for (const Keyword& attribute : attributes) {
    if (!python::isIdentifier(attribute.name) ||
        std::ranges::count(attributes, attribute.name, &Keyword::name) > 1) {
      fail("the attributes of {} need distinct identifiers as names, but one is '{}'", subclass,
           attribute.name);
    }
    forEachTensor(attribute.value, [&](const Tensor& /*tensor*/) {
      fail("the attribute {} of {} holds a tensor; make that an inner tensor", attribute.name, subclass);
    });
  }
}

const SubclassTensor& instanceOf(const Subclass& subclass, const Tensor& tensor) {
  if (!subclass.isInstance(tensor))
    fail("expected an instance of {}, but got {}", subclass.definition().name, tensor.meta().str());
  return SubclassTensor::of(tensor);
}

/// Visits the tensors that the schema marks as written.
void forEachWritten(const Operator& op, const Args& args, const std::function<void(const Tensor&)>& visit) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.schema.parameters[i].written) forEachTensor(args[i], visit);
  }
}

}  // namespace

Subclass::Subclass(SubclassDefinition definition)
    : definition_(std::make_shared<const SubclassDefinition>(std::move(definition))) {
  checkNames(*definition_);
  for (const auto& [target, rule] : definition_->rules) {
    if (!rule) fail("the rule of {} for {} is empty", definition_->name, target);
    if (target.starts_with("aten.") && OperatorTable::builtin().find(target) == nullptr) {
      fail("the subclass {} has a rule for {}, which is not an operator; `ingot ops` lists them",
           definition_->name, target);
    }
  }
}

Tensor Subclass::wrap(std::vector<Tensor> inner, Keywords attributes, std::optional<TensorMeta> outer) const {
  const auto& [name, innerNames] = std::tie(definition_->name, definition_->innerNames);
  if (inner.size() != innerNames.size())
    fail("{} holds {} inner tensors, but got {}", name, innerNames.size(), inner.size());
  for (size_t i = 0; i < inner.size(); ++i) {
    if (inner[i].keys().empty()) fail("the inner tensor {} of {} is None or a number", innerNames[i], name);
  }
  checkAttributes(name, attributes);
  TensorMeta meta = std::move(outer).value_or(inner.front().meta());
  if (meta.strides.size() != meta.sizes.size()) fail("{} has not one stride for each size", meta.str());
  meta.device = inner.front().device();
  meta.subclass = name;
  return Tensor(
      std::make_shared<SubclassTensor>(std::move(meta), *this, std::move(inner), std::move(attributes)));
}

bool Subclass::isInstance(const Tensor& tensor) const {
  return tensor.isSubclass() && SubclassTensor::of(tensor).subclass == *this;
}

Tensor Subclass::inner(const Tensor& instance, std::string_view name) const {
  const std::vector<std::string>& names = definition_->innerNames;
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("{} has no inner tensor '{}'", definition_->name, name);
  return instanceOf(*this, instance).inner[found - names.begin()];
}

Arg Subclass::attribute(const Tensor& instance, std::string_view name) const {
  const Keywords& attributes = instanceOf(*this, instance).attributes;
  const auto found = std::ranges::find(attributes, name, &Keyword::name);
  if (found == attributes.end()) fail("{} has no attribute '{}'", definition_->name, name);
  return found->value;
}

Arg SubclassCall::onEachInner() const {
  const SubclassDefinition& definition = subclass_.definition();
  forEachWritten(*op_, *args_, [&](const Tensor& written) {
    if (subclass_.isInstance(written)) return;
    fail("{} cannot write each inner tensor of {} into the one tensor {}", target(), definition.name,
         written.meta().str());
  });
  Tensor first;
  forEachTensor(*args_, [&](const Tensor& tensor) {
    if (!first.defined() && subclass_.isInstance(tensor)) first = tensor;
  });
  Arg result;
  std::vector<std::vector<Tensor>> columns;
  for (size_t i = 0; i < definition.innerNames.size(); ++i) {
    result = dispatch(*op_, mapTensors(*args_, [&](const Tensor& tensor) {
      return subclass_.isInstance(tensor) ? SubclassTensor::of(tensor).inner[i] : tensor;
    }));
    size_t position = 0;
    forEachTensor(result, [&](const Tensor& tensor) {
      if (i == 0) columns.emplace_back();
      if (position < columns.size()) columns[position++].push_back(tensor);
    });
  }
  size_t position = 0;
  return mapTensors(result, [&](const Tensor& /*last*/) {
    if (position == columns.size())
      fail("{} gives unequally many results for the inner tensors of {}", target(), definition.name);
    return subclass_.wrap(std::move(columns[position++]), SubclassTensor::of(first).attributes);
  });
}

Arg SubclassCall::onPlain(const std::function<Tensor(const Tensor&)>& toPlain) const {
  // A write to a temporary plain tensor, now or later through a view, would be lost.
  const auto refuse = [&](const Tensor& tensor) {
    if (!subclass_.isInstance(tensor)) return;
    fail("the subclass {} needs a rule for {}, which writes to it or views it", subclass_.definition().name,
         target());
  };
  forEachWritten(*op_, *args_, refuse);
  if (op_->schema.text.find("-> Tensor(a)") != std::string::npos) forEachTensor(args_->front(), refuse);
  return dispatch(*op_, mapTensors(*args_, [&](const Tensor& tensor) {
    if (!subclass_.isInstance(tensor)) return tensor;
    Tensor plain = toPlain(tensor);
    if (subclass_.isInstance(plain) && plain.impl() == tensor.impl())
      fail("the plain form of a {} cannot be itself", subclass_.definition().name);
    return plain;
  }));
}

}  // namespace ingot
