#include "ir/dispatch/functionalizer.h"

#include "ir/dispatch/storage_views.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/dispatch/view_chain.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

struct Base {
  Tensor value;
  /// As eager execution would have it. The value's own strides are whatever its producer chose.
  TensorMeta layout;
  std::string whyReadOnly;
  bool written = false;
  /// Counts changes of `value`.
  uint64_t generation = 1;

  void replace(Tensor replacement) {
    value = std::move(replacement);
    ++generation;
  }
};

struct FunctionalTensor : HandledTensor {
  using HandledTensor::HandledTensor;

  void become(const TensorImpl& other) override {
    TensorImpl::become(other);
    const auto& wrapper = static_cast<const FunctionalTensor&>(other);
    base = wrapper.base;
    views = wrapper.views;
    value = wrapper.value;
    generation = wrapper.generation;
  }

  std::shared_ptr<Base> base;
  ViewChain views;
  /// Stale unless `generation` is the base's.
  Tensor value;
  uint64_t generation = 0;
};

FunctionalTensor& functional(const Tensor& tensor) { return static_cast<FunctionalTensor&>(*tensor.impl()); }

Tensor aliasOf(const Tensor& source, TensorMeta meta, const Handler& handler) {
  auto alias = std::make_shared<FunctionalTensor>(std::move(meta), DispatchKey::Functionalize,
                                                  source.storage(), handler);
  alias->base = functional(source).base;
  alias->views = functional(source).views;
  return Tensor(std::move(alias));
}

bool hasLayout(const Tensor& value, const TensorMeta& layout) {
  return hasStrides(layout, value.strides()) && value.meta().offset == layout.offset;
}

Tensor viewOf(const Tensor& source, ViewStep step, const Handler& handler) {
  const Tensor view = aliasOf(source, step.meta, handler);
  extendChain(functional(view).views, std::move(step));
  return view;
}

/// The part of the storage behind `x` whose contents the graph knows, as elements of the dtype of `x`.
Tensor knownStorage(const Tensor& x, const Handler& handler) {
  const TensorMeta& layout = functional(x).base->layout;
  if (!isDense(layout)) {
    if (isDense(x.meta())) return inStorageOrder(x);
    fail("as_strided is not supported on {}, because the graph is not given what lies in its gaps",
         layout.str());
  }
  const Tensor base = aliasOf(x, layout, handler);
  functional(base).views.clear();
  Tensor flat = inStorageOrder(base);
  if (x.dtype() == layout.dtype) return flat;
  const int64_t parts = ceilDiv(byteSize(x.dtype()), byteSize(layout.dtype)).value();
  const Sym unaligned = mod(-layout.offset, parts);
  return prim::retype(prim::slice(flat, 0, unaligned, floorDiv(flat.numel() - unaligned, parts) * parts),
                      x.dtype());
}

Tensor storageView(const Operator& op, const Args& args, const Handler& handler) {
  const Tensor self = args[0].toTensor();
  const TensorMeta meta = probe(op, args).result.toTensor().meta();
  if (op.schema.target == kRetypeTarget) return viewOf(self, {.meta = meta}, handler);
  // A view of the argument hides less from later passes than one of the whole storage.
  const bool staysInside = isDense(self.meta()) && liesWithin(meta, self.meta()) == 1;
  const Tensor flat = staysInside ? inStorageOrder(self) : knownStorage(self, handler);
  const Sym first = meta.offset - flat.meta().offset;
  prim::check(liesWithin(meta, flat.meta()),
              fmt::format("as_strided must stay within the {} elements that the graph knows of its storage, "
                          "but has sizes {} and strides {} from element {}",
                          flat.numel().str(), toString(meta.sizes), toString(meta.strides), first.str()));
  return prim::affine(flat, {.sizes = meta.sizes, .offsets = {first}, .steps = meta.strides});
}

}  // namespace

Tensor Functionalizer::wrap(const Tensor& value) {
  return mapPlainTensors(value, [&](const Tensor& plain) { return wrapAs(plain, plain.meta()); });
}

Tensor Functionalizer::wrapAs(const Tensor& value, const TensorMeta& meta) {
  auto storage = std::make_shared<Storage>(Storage{.isEmpty = meta.numel() == 0});
  auto wrapper =
      std::make_shared<FunctionalTensor>(meta, DispatchKey::Functionalize, std::move(storage), *this);
  wrapper->base = std::make_shared<Base>(Base{.value = value, .layout = meta});
  return Tensor(std::move(wrapper));
}

Tensor Functionalizer::unwrap(const Tensor& tensor) {
  if (tensor.isSubclass()) return mapPlainTensors(tensor, [&](const Tensor& plain) { return unwrap(plain); });
  if (handlerOf(tensor) != this) return tensor;
  FunctionalTensor& wrapper = functional(tensor);
  if (wrapper.generation != wrapper.base->generation) {
    const HandlerScope scope(*inner_);
    wrapper.value = applyViews(wrapper.base->value, wrapper.views);
    wrapper.generation = wrapper.base->generation;
  }
  return wrapper.value;
}

Tensor Functionalizer::unwrapWithLayout(const Tensor& tensor) {
  if (handlerOf(tensor) != this) return tensor;
  Base& base = *functional(tensor).base;
  if (!hasLayout(base.value, base.layout) && base.layout.offset == 0 && isDense(base.layout)) {
    const HandlerScope scope(*inner_);
    base.replace(prim::copy(base.value, base.layout.strides));
  }
  return unwrap(tensor);
}

bool Functionalizer::wasWritten(const Tensor& wrapper) const {
  INGOT_ASSERT(handlerOf(wrapper) == this);
  return functional(wrapper).base->written;
}

void Functionalizer::refuseWrites(const Tensor& wrapper, std::string reason) const {
  INGOT_ASSERT(handlerOf(wrapper) == this);
  functional(wrapper).base->whyReadOnly = std::move(reason);
}

Arg Functionalizer::call(const Operator& op, const Args& args) {
  const Args wrapped = mapTensors(args, [&](const Tensor& tensor) {
    if (handlerOf(tensor) == this) return tensor;
    Tensor wrapper = wrap(tensor);
    refuseWrites(wrapper, "which is not an input, an attribute or a result");
    return wrapper;
  });
  if (isStorageView(op.schema.target)) return storageView(op, wrapped, *this);
  return op.primitive ? callPrimitive(op, wrapped) : callComposite(op, wrapped);
}

std::vector<Tensor> Functionalizer::loop(std::vector<Tensor> carried, const std::vector<Tensor>& operands,
                                         const LoopBody& body) {
  std::vector<Tensor> values = operands;
  for (Tensor& value : values) value = unwrap(value);
  for (Tensor& value : carried) value = unwrap(value);
  const HandlerScope scope(*inner_);
  carried = inner_->loop(std::move(carried), values, body);
  for (Tensor& value : carried) value = wrap(value);
  return carried;
}

Tensor Functionalizer::generator() { return inner_->generator(); }

Tensor Functionalizer::withStrides(const Tensor& fresh, const Shape& strides) {
  const Tensor value = unwrap(fresh);
  const HandlerScope scope(*inner_);
  return wrap(handlerOf(value)->withStrides(value, strides));
}

Arg Functionalizer::callPrimitive(const Operator& op, const Args& args) {
  const Primitive primitive = op.primitive.value();
  const PrimitiveResult result = inferResult(primitive, args);
  if (primitive == Primitive::Write) {
    write(args[0].toTensor(), args[1].toTensor());
    return args[0];
  }
  if (!result.isView) return wrapAs(callInner(op, args).toTensor(), result.meta);
  ViewStep step{.primitive = primitive, .args = args, .meta = result.meta};
  step.args[0] = Arg();
  return viewOf(args[0].toTensor(), std::move(step), *this);
}

Arg Functionalizer::callComposite(const Operator& op, const Args& args) {
  const Probe found = probe(op, args);
  if (found.writes) return op.body(args);
  if (found.checks && found.tensorCount == 0) return callInner(op, args);
  if (found.tensorCount == 0) return found.result;

  // An operator, unlike a primitive, may depend on strides: `view` can fail and `as_strided` reads by them.
  bool keepsName = found.aliasCount == 0 || found.aliasCount == found.tensorCount;
  forEachTensor(args, [&](const Tensor& tensor) {
    keepsName = keepsName && hasLayout(unwrapWithLayout(tensor), tensor.meta());
  });
  // Later passes may turn a view into a copy, which has none of the storage around it.
  if (op.schema.target.starts_with("aten.as_strided") && !functional(args[0].toTensor()).views.empty())
    keepsName = false;
  if (!keepsName) return op.body(args);
  const Arg values = callInner(op, args);
  if (found.aliasCount == 0) return mapTensors(values, [&](const Tensor& value) { return wrap(value); });
  // The body's views compute nothing until they are used, so here it only tells the chains.
  return withValues(op.body(args), values);
}

Arg Functionalizer::callInner(const Operator& op, const Args& args) {
  const HandlerScope scope(*inner_);
  return dispatch(op, mapTensors(args, [&](const Tensor& tensor) { return unwrap(tensor); }));
}

Arg Functionalizer::withValues(const Arg& views, const Arg& values) {
  std::vector<Tensor> flat;
  forEachTensor(values, [&](const Tensor& value) { flat.push_back(value); });
  size_t next = 0;
  return mapTensors(views, [&](const Tensor& view) {
    // A new wrapper, because the body may have returned its very argument.
    Tensor alias = aliasOf(view, view.meta(), *this);
    functional(alias).value = flat.at(next++);
    functional(alias).generation = functional(alias).base->generation;
    return alias;
  });
}

void Functionalizer::write(const Tensor& self, const Tensor& source) {
  Base& base = *functional(self).base;
  if (!base.whyReadOnly.empty())
    fail("cannot functionalize a write to {}, {}", self.meta().str(), base.whyReadOnly);
  if (mayOverlapItself(base.layout)) {
    fail("cannot functionalize a write to {}, in which several elements may share one place",
         base.layout.str());
  }
  const Tensor value = unwrap(source);
  const HandlerScope scope(*inner_);
  base.replace(writeThroughViews(base.value, base.layout, functional(self).views, value));
  base.written = true;
  ++self.storage()->version;
}

}  // namespace ingot
