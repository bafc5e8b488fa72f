// Calling compiled code or the interpreter on named tensors. Both give the results, and then `in.NAME` for
// each input that the call changed in place.
#pragma once

#include <functional>
#include <ingot/runtime.hpp>

#include "ir/reference/interpreter.h"
#include "tools/cli/inputs.h"
#include "tools/cli/model.h"

namespace ingot::cli {

NamedTensors interpretModel(const Model& model, const NamedTensors& inputs, uint64_t seed,
                            const Observer& observer = nullptr);

/// A program with its inputs bound.
class Call {
 public:
  using InputSource = std::function<NamedTensors(const Signature&)>;

  /// Loads an artifact, or compiles a model once its inputs are known to fit.
  static Call prepare(const Options& options, const InputSource& getInputs);
  /// `inputs` are named as the program's.
  Call(const runtime::Program& program, NamedTensors inputs, const Options& options);

  runtime::Context& context() { return context_; }
  const ingot_entry_info& entry() const { return *entry_; }
  const NamedTensors& inputs() const { return inputs_; }
  NamedTensors run();

 private:
  runtime::Context context_;
  const ingot_entry_info* entry_;
  NamedTensors inputs_;
};

}  // namespace ingot::cli
