#include "ir/dispatch/subclass_handler.h"

#include "ir/support/error.h"
#include "ir/sym/authorship.h"

namespace ingot {
namespace {

class SubclassHandler : public Handler {
 public:
  /// A rule for this very operator wins over any subclass's `otherwise`. Among equals the first argument
  /// wins.
  Arg call(const Operator& op, const Args& args) override {
    std::vector<Subclass> candidates;
    forEachTensor(args, [&](const Tensor& tensor) {
      if (tensor.isSubclass()) candidates.push_back(SubclassTensor::of(tensor).subclass);
    });
    const AuthorScope user(kUserCode);
    for (const Subclass& subclass : candidates) {
      const auto& rules = subclass.definition().rules;
      if (const auto rule = rules.find(op.schema.target); rule != rules.end())
        return rule->second({subclass, op, args});
    }
    for (const Subclass& subclass : candidates) {
      if (const auto& rule = subclass.definition().otherwise) return rule({subclass, op, args});
    }
    fail("the subclass {} has no rule for {}", candidates.front().definition().name, op.schema.target);
  }

  std::vector<Tensor> loop(std::vector<Tensor> /*carried*/, const std::vector<Tensor>& /*operands*/,
                           const LoopBody& /*body*/) override {
    fail("an operator that runs as a loop is not supported under vmap; give it the whole batch");
  }

  /// A subclass's strides are whatever its rule says.
  Tensor withStrides(const Tensor& fresh, const Shape& /*strides*/) override { return fresh; }
};

}  // namespace

Handler& subclassHandler() {
  static SubclassHandler stateless;
  return stateless;
}

const SubclassTensor& SubclassTensor::of(const Tensor& instance) {
  INGOT_ASSERT(instance.isSubclass());
  return static_cast<const SubclassTensor&>(*instance.impl());
}

Tensor SubclassTensor::around(std::vector<Tensor> replacements) const {
  return Tensor(std::make_shared<SubclassTensor>(meta, subclass, std::move(replacements), attributes));
}

void forEachPlainTensor(const Args& values, const std::function<void(const Tensor&)>& visit) {
  forEachTensor(values, [&](const Tensor& tensor) {
    if (tensor.isSubclass()) {
      forEachPlainTensor({SubclassTensor::of(tensor).inner}, visit);
    } else {
      visit(tensor);
    }
  });
}

void forEachPlainTensor(const std::string& name, const Tensor& tensor,
                        const std::function<void(const std::string& path, const Tensor&)>& visit) {
  if (!tensor.isSubclass()) {
    visit(name, tensor);
    return;
  }
  const SubclassTensor& instance = SubclassTensor::of(tensor);
  for (size_t i = 0; i < instance.inner.size(); ++i) {
    forEachPlainTensor(name + "." + instance.subclass.definition().innerNames[i], instance.inner[i], visit);
  }
}

Tensor mapPlainTensors(const Tensor& tensor, const std::function<Tensor(const Tensor&)>& replace) {
  if (!tensor.isSubclass()) return replace(tensor);
  const SubclassTensor& instance = SubclassTensor::of(tensor);
  std::vector<Tensor> inner;
  for (const Tensor& part : instance.inner) inner.push_back(mapPlainTensors(part, replace));
  return instance.around(std::move(inner));
}

std::string subclassDetail(const Tensor& tensor) {
  if (!tensor.isSubclass()) return {};
  const auto& print = SubclassTensor::of(tensor).subclass.definition().detail;
  if (!print) return {};
  const HandlerScope scope(metaHandler());
  return print(
      mapPlainTensors(tensor, [](const Tensor& plain) { return Tensor::withoutData(plain.meta()); }));
}

}  // namespace ingot
