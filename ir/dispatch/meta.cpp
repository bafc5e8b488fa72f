// The Meta key: result metadata and aliasing, without data.
#include <algorithm>
#include <unordered_map>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/generator.h"
#include "ir/dispatch/subclass_handler.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

class MetaHandler : public Handler {
 public:
  Arg call(const Operator& op, const Args& args) override {
    refuseWrappers(op, args, DispatchKey::Meta);
    if (!op.primitive) return op.body(args);
    PrimitiveResult result = inferResult(*op.primitive, args);
    if (op.primitive == Primitive::Write) {
      if (args[0].toTensor().hasData()) fail("cannot write a tensor without data into {}", result.meta.str());
      ++args[0].toTensor().storage()->version;
      return args[0];
    }
    return Tensor::withoutData(std::move(result.meta),
                               result.isView ? args[0].toTensor().storage() : nullptr);
  }

  std::vector<Tensor> loop(std::vector<Tensor> carried, const std::vector<Tensor>& /*operands*/,
                           const LoopBody& /*body*/) override {
    for (Tensor& value : carried)
      value = Tensor::withoutData(TensorMeta::contiguous(value.dtype(), value.sizes(), value.device()));
    return carried;
  }

  Tensor generator() override { return Tensor::withoutData(newGenerator().meta()); }

  Tensor resized(const Tensor& self, const Shape& sizes) override {
    if (self.sizes() == sizes) return self;
    TensorMeta meta = TensorMeta::contiguous(self.dtype(), sizes, self.device());
    meta.offset = self.meta().offset;
    return Tensor::withoutData(std::move(meta), self.storage());
  }
};

}  // namespace

Handler& metaHandler() {
  static MetaHandler stateless;
  return stateless;
}

Probe probe(const Operator& op, const Args& args) {
  std::unordered_map<const Storage*, uint64_t> versions;
  const auto withoutData = [&](const Tensor& plain) {
    versions.emplace(plain.storage().get(), plain.storage()->version);
    return Tensor::withoutData(plain.meta(), plain.storage());
  };
  const Args metaArgs =
      mapTensors(args, [&](const Tensor& tensor) { return mapPlainTensors(tensor, withoutData); });
  const HandlerScope scope(metaHandler());
  Probe found{.result = dispatch(op, metaArgs)};
  found.returnsSelf = found.result.is<Tensor>() && !args.empty() && found.result == metaArgs[0];
  found.writes =
      std::ranges::any_of(versions, [](const auto& old) { return old.first->version != old.second; });
  found.checks = (found.result.isNone() && !versions.empty()) || scope.namedSymbol();
  forEachPlainTensor({found.result}, [&](const Tensor& tensor) {
    ++found.tensorCount;
    if (versions.contains(tensor.storage().get())) ++found.aliasCount;
  });
  return found;
}

}  // namespace ingot
