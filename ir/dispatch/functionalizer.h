// The Functionalize key: writes become new values.
//
// Each wrapper is a base and a chain of views. A write goes back through the views and replaces the base's
// value, and every other alias is rebuilt when it is next used.
//
// A subclass is never put inside a wrapper. Its inner tensors are wrapped instead, so whichever of the two is
// applied first, the writes that its rules make are removed like any others.
#pragma once

#include "ir/dispatch/dispatcher.h"

namespace ingot {

class Functionalizer : public Handler {
 public:
  /// `inner` gets the resulting calls, none of which writes to its arguments.
  explicit Functionalizer(Handler& inner) : inner_(&inner) {}

  /// A tensor that starts with `value`'s contents and aliases no other wrapper.
  Tensor wrap(const Tensor& value);
  /// A wrapper's present contents, with any strides. Other tensors pass through.
  Tensor unwrap(const Tensor& tensor);
  /// Also has eager execution's strides and offset wherever a new storage can have them.
  Tensor unwrapWithLayout(const Tensor& tensor);
  /// Whether anything was written to the wrapper or an alias of it.
  bool wasWritten(const Tensor& wrapper) const;
  /// Makes a later write to the wrapper or an alias of it an Error that ends in `reason`.
  void refuseWrites(const Tensor& wrapper, std::string reason) const;

  Arg call(const Operator& op, const Args& args) override;
  bool addGuard(const Guard& guard) override { return inner_->addGuard(guard); }
  std::optional<std::string> newSymbol() override { return inner_->newSymbol(); }
  std::vector<Tensor> loop(std::vector<Tensor> carried, const std::vector<Tensor>& operands,
                           const LoopBody& body) override;
  Tensor generator() override;
  Tensor withStrides(const Tensor& fresh, const Shape& strides) override;
  Tensor readable(const Tensor& tensor) override { return inner_->readable(unwrap(tensor)); }

 private:
  Tensor wrapAs(const Tensor& value, const TensorMeta& meta);
  Arg callPrimitive(const Operator& op, const Args& args);
  Arg callComposite(const Operator& op, const Args& args);
  Arg callInner(const Operator& op, const Args& args);
  Arg withValues(const Arg& views, const Arg& values);
  void write(const Tensor& self, const Tensor& source);

  Handler* inner_;
};

}  // namespace ingot
