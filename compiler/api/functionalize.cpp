#include <ingot/trace.h>

#include <algorithm>

#include "compiler/api/plain_inputs.h"
#include "ir/dispatch/functionalizer.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/sym/authorship.h"

namespace ingot {
namespace {

/// Leaves a trace's source line as it is, since this call is not in the user's code.
Tensor callOwn(std::string_view target, Args args) {
  return call(target, std::move(args), {}, {}).toTensor();
}

/// One call of a functionalized function.
class FunctionalCall : public Functionalizer {
 public:
  explicit FunctionalCall(const Tensors& inputs) : Functionalizer(handlerFor({inputs})), inputs_(inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      originals_.add(std::to_string(i), inputs[i]);
      wrappers_.add(std::to_string(i), wrapped_.emplace_back(wrap(inputs[i])));
    }
  }

  /// A write to a tensor from outside would also change the wrappers whose values were taken from it.
  bool intercepts(DispatchKey key) const override { return key != DispatchKey::Subclass; }

  Tensors run(const Function& function) {
    Tensors results = [&] {
      const HandlerScope scope(*this);
      const AuthorScope user(kUserCode);
      return function(wrapped_);
    }();
    wrappers_.checkUnchanged();
    for (Tensor& result : results) {
      if (!result.keys().empty()) result = resultFor(result);
    }
    storeInputs();
    return results;
  }

 private:
  Tensor resultFor(const Tensor& result) {
    if (const auto input = std::ranges::find(wrapped_, result.impl(), &Tensor::impl);
        input != wrapped_.end()) {
      return inputs_[input - wrapped_.begin()];
    }
    return mapPlainTensors(result, [&](const Tensor& wrapper) { return finalValue(wrapper); });
  }

  /// Never in an input's storage, which may be about to change.
  Tensor finalValue(const Tensor& wrapper) {
    const Tensor value = unwrap(wrapper);
    const auto holdsIt = [&](const PlainInputs::Entry& input) { return input.storage == value.storage(); };
    return std::ranges::any_of(originals_.entries(), holdsIt) ? callOwn("aten.clone.default", {value})
                                                              : value;
  }

  void storeInputs() {
    std::vector<Args> stores;
    for (size_t i = 0; i < originals_.entries().size(); ++i) {
      const Tensor& wrapper = wrappers_.entries()[i].tensor;
      if (!wasWritten(wrapper)) continue;
      originals_.checkWritable(originals_.entries()[i]);
      stores.push_back({originals_.entries()[i].tensor, finalValue(wrapper)});
    }
    for (const Args& store : stores) callOwn("aten.copy_.default", store);
  }

  Tensors inputs_;
  Tensors wrapped_;
  PlainInputs originals_;
  PlainInputs wrappers_;
};

}  // namespace

Function functionalize(const Function& function) {
  Function functional = [function](const Tensors& inputs) {
    const AuthorScope own(kIngotCode);
    return FunctionalCall(inputs).run(function);
  };
  functional.returnsTensor_ = function.returnsTensor();
  return functional;
}

}  // namespace ingot
