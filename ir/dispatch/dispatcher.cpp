#include "ir/dispatch/dispatcher.h"

#include "ir/error.h"

namespace ingot {
namespace {

// The only ambient state: a factory has no argument that could carry its keys.
thread_local const HandlerScope* innermostScope = nullptr;

Handler& chooseHandler(const Operator& op, const Args& args) {
  Tensor highest;
  forEachTensor(args, [&](const Tensor& tensor) {
    if (!highest.defined() || tensor.keys().highest() > highest.keys().highest()) highest = tensor;
  });
  if (!highest.defined()) return HandlerScope::current();
  Handler* handler = handlerOf(highest);
  if (handler == nullptr) {
    fail("{} got a tensor with the keys {}, which nothing handles: was it kept after its trace ended?",
         op.schema.target, highest.keys().str());
  }
  return *handler;
}

/// Only `map` takes numbers as they are. Elsewhere one becomes a tensor like the first operand.
Args numbersAsTensors(const Operator& op, Args args) {
  Tensor model;
  forEachTensor(args[0], [&](const Tensor& tensor) { model = tensor; });
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.schema.parameters[i];
    if (!parameter.type.starts_with("Tensor") || args[i].is<Tensor>()) continue;
    args[i] = args[i].mapLeaves([&](const Arg& leaf) -> Arg {
      const Tensor tensor = leaf.toTensor();
      if (!tensor.isNumber()) return leaf;
      const Tensor& like = model.defined() ? model : tensor;
      return prim::full({}, tensor.number(), parameter.name == "indices" ? tensor.dtype() : like.dtype(),
                        like.device());
    });
  }
  return args;
}

}  // namespace

Handler* handlerOf(const Tensor& tensor) {
  if (tensor.keys().empty()) return nullptr;
  if (tensor.keys().highest() == DispatchKey::Dense) return &denseHandler();
  if (tensor.keys().highest() == DispatchKey::Meta) return &metaHandler();
  const auto* handled = dynamic_cast<const HandledTensor*>(tensor.impl().get());
  const std::shared_ptr<Handler*> handler = handled == nullptr ? nullptr : handled->handler.lock();
  return handler ? *handler : nullptr;
}

HandlerScope::HandlerScope(Handler& handler) : handler_(&handler), outer_(innermostScope) {
  innermostScope = this;
}

HandlerScope::~HandlerScope() { innermostScope = outer_; }

Handler& HandlerScope::current() {
  return innermostScope == nullptr ? denseHandler() : *innermostScope->handler_;
}

void HandlerScope::require(const Guard& guard) {
  const HandlerScope* scope = innermostScope;
  while (scope != nullptr && !scope->handler_->addGuard(guard)) scope = scope->outer_;
}

Arg dispatch(const Operator& op, const Args& args) {
  if (op.primitive == Primitive::Check) {
    prim::check(args[0].toSym(), args[1].toString());
    return {};
  }
  Handler& handler = chooseHandler(op, args);
  const HandlerScope scope(handler);
  if (op.primitive && op.primitive != Primitive::Map) return handler.call(op, numbersAsTensors(op, args));
  return handler.call(op, args);
}

void forEachTensor(const Arg& value, const std::function<void(const Tensor&)>& visit) {
  value.forEachLeaf([&](const Arg& leaf) {
    if (const auto* tensor = leaf.getIf<Tensor>()) visit(*tensor);
  });
}

void forEachTensor(const Args& args, const std::function<void(const Tensor&)>& visit) {
  for (const Arg& arg : args) forEachTensor(arg, visit);
}

Arg mapTensors(const Arg& value, const std::function<Arg(const Tensor&)>& replace) {
  return value.mapLeaves(
      [&](const Arg& leaf) { return leaf.is<Tensor>() ? replace(leaf.toTensor()) : leaf; });
}

Args mapTensors(const Args& args, const std::function<Arg(const Tensor&)>& replace) {
  Args mapped;
  mapped.reserve(args.size());
  for (const Arg& arg : args) mapped.push_back(mapTensors(arg, replace));
  return mapped;
}

}  // namespace ingot
