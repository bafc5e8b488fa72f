// Tracing a user's C++ function.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/dispatch/subclass_handler.h"
#include "ir/replay/tracer.h"

namespace ingot {

/// A tracer that records every call made in its scope, with its source line, even one on plain tensors alone.
/// Calls on subclasses are recorded as they are made, and their rules run only to find the results' metadata.
class Capture : public Tracer {
 public:
  Capture() : Tracer(Level::Operators) {}

  /// Names a tensor that the function may use, and lets it write to that tensor as state.
  void declareParameter(const std::string& name, const Tensor& tensor);
  /// Adds a placeholder that looks like `example`.
  Tensor inputLike(const std::string& name, const Tensor& example);
  /// `results` match `graph().outputs`.
  Graph finishCapture(const std::vector<Tensor>& results);

  /// Those that the graph mentions.
  const Definitions& definitions() const { return definitions_; }
  const SourceInfo& lastCall() const { return lastCall_; }

  Arg call(const Operator& op, const Args& args) override;
  Tensor readable(const Tensor& tensor) override { return own(tensor); }
  bool intercepts(DispatchKey /*key*/) const override { return true; }
  void noteCall(const std::source_location& where) override;

 private:
  using Identity = std::shared_ptr<TensorImpl>;

  Node* nodeOf(const Tensor& tensor) override;
  Arg valueOf(Node* node, const Arg& result, bool fresh) override;
  /// The tensor as a value of this trace.
  Tensor own(const Tensor& tensor);
  Tensor ownPlain(const Tensor& tensor);
  Tensor ownSubclass(const Tensor& tensor);
  void noteSubclass(const Subclass& subclass);
  Arg recordChecked(const Operator& op, const Args& args);
  [[noreturn]] void failInCall(const Operator& op, const Args& args, std::string_view message) const;

  std::unordered_map<Identity, std::string> names_;
  std::unordered_set<const Storage*> parameterStorages_;
  /// The stand-ins of tensors that the function took from outside without their being parameters.
  std::unordered_set<const Storage*> constantStorages_;
  std::unordered_map<Identity, Tensor> owned_;
  std::unordered_map<Identity, Node*> subclassNodes_;
  Definitions definitions_;
  /// The calls that take subclass inputs apart stay even if unused, since only they say what is inside.
  bool declaringInput_ = false;
  std::map<std::string, std::vector<std::string>> sourceLines_;
  SourceInfo lastCall_;
};

}  // namespace ingot
