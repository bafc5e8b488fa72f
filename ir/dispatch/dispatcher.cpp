#include "ir/dispatch/dispatcher.h"

#include <atomic>

#include "ir/dispatch/complex_parts.h"
#include "ir/dispatch/storage_identity.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/support/error.h"
#include "ir/sym/authorship.h"

namespace ingot {
namespace {

// Ambient, because a factory has no argument that could carry its keys.
thread_local const HandlerScope* innermostScope = nullptr;

Handler& chooseHandler(std::string_view caller, const Args& args) {
  Tensor highest;
  forEachTensor(args, [&](const Tensor& tensor) {
    if (!highest.defined() || tensor.keys().highest() > highest.keys().highest()) highest = tensor;
  });
  Handler& current = HandlerScope::current();
  if (!highest.defined() || current.intercepts(highest.keys().highest())) return current;
  Handler* handler = handlerOf(highest);
  if (handler == nullptr) {
    fail("{} got a tensor with the keys {}, which nothing handles: was it kept after its trace ended?",
         caller, highest.keys().str());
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

Arg callHandler(Handler& handler, const Operator& op, const Args& args) {
  // What a subclass's rule makes from nothing must be of the same kind as the tensors inside the subclass.
  const HandlerScope scope(&handler == &subclassHandler() ? handlerFor(args) : handler, true);
  if (op.primitive && op.primitive != Primitive::Map) return handler.call(op, numbersAsTensors(op, args));
  return handler.call(op, args);
}

}  // namespace

Tensor Handler::resized(const Tensor& self, const Shape& sizes) {
  if (self.sizes() == sizes) return self;
  if (self.storage()->isEmpty && self.numel() == 0) return prim::full(sizes, 0, self.dtype(), self.device());
  // Anything else would show parts of the storage that a graph does not know.
  if (!self.meta().isContiguous() || !provenLessEqual(product(sizes), self.numel())) {
    fail(
        "cannot resize {} to {} in a graph: only a new, empty tensor can grow, and only a contiguous one "
        "shrink",
        self.meta().str(), toString(sizes));
  }
  return prim::reshape(prim::slice(prim::reshape(self, {self.numel()}), 0, 0, product(sizes)), sizes);
}

Tensor Handler::generator() { fail("random numbers cannot be drawn here; decompose the graph first"); }

Handler& handlerFor(const Args& args) {
  Args plain;
  forEachPlainTensor(args, [&](const Tensor& tensor) { plain.emplace_back(tensor); });
  return chooseHandler("a call", plain);
}

Handler* handlerOf(const Tensor& tensor) {
  if (tensor.keys().empty()) return nullptr;
  if (tensor.keys().highest() == DispatchKey::Dense) return &denseHandler();
  if (tensor.keys().highest() == DispatchKey::Meta) return &metaHandler();
  if (tensor.isSubclass()) return &subclassHandler();
  const auto* handled = dynamic_cast<const HandledTensor*>(tensor.impl().get());
  const std::shared_ptr<Handler*> handler = handled == nullptr ? nullptr : handled->handler.lock();
  return handler ? *handler : nullptr;
}

HandlerScope::HandlerScope(Handler& handler, bool forCall)
    : handler_(&handler),
      outer_(innermostScope),
      insideCall_(forCall || (outer_ != nullptr && outer_->insideCall_)),
      checksStorage_(checksStorage()) {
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

std::string HandlerScope::newSymbol() {
  for (const HandlerScope* scope = innermostScope; scope != nullptr; scope = scope->outer_)
    scope->namedSymbol_ = true;
  for (const HandlerScope* scope = innermostScope; scope != nullptr; scope = scope->outer_) {
    if (std::optional<std::string> name = scope->handler_->newSymbol()) return *name;
  }
  static std::atomic<uint64_t> madeUp = 0;
  return fmt::format("untraced{}", ++madeUp);
}

Tensor HandlerScope::generatorToDraw() {
  for (const HandlerScope* scope = innermostScope; scope != nullptr; scope = scope->outer_)
    scope->drew_ = true;
  return current().generator();
}

bool HandlerScope::checksStorage() {
  return innermostScope == nullptr ? StorageChecks::byDefault() : innermostScope->checksStorage_;
}

void HandlerScope::noteCall(const std::source_location& where) {
  if (innermostScope == nullptr || innermostScope->insideCall_ || where.line() == 0) return;
  for (const HandlerScope* scope = innermostScope; scope != nullptr; scope = scope->outer_) {
    scope->handler_->noteCall(where);
  }
}

Arg dispatch(const Operator& op, const Args& args) {
  const AuthorScope own(kIngotCode);
  if (op.primitive == Primitive::Check) {
    prim::check(args[0].toSym(), args[1].toString());
    return {};
  }
  if (op.primitive && hasComplex(args)) {
    if (const Tensor result = computeOnParts(*op.primitive, args); result.defined()) return result;
  }
  Handler& handler = chooseHandler(op.schema.target, args);
  if (!StorageChecks::enabled() || op.swapsStorage) return callHandler(handler, op, args);
  const StorageWatch watch(op, args);
  Arg result = callHandler(handler, op, args);
  watch.check(result);
  return result;
}

void refuseWrappers(const Operator& op, const Args& args, DispatchKey backEnd) {
  forEachTensor(args, [&](const Tensor& tensor) {
    if (tensor.keys().highest() <= backEnd) return;
    fail("{} reached a {} kernel with a tensor whose keys are {}", op.schema.target,
         backEnd == DispatchKey::Dense ? "dense" : "meta", tensor.keys().str());
  });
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
