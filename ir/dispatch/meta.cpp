// The Meta key: result metadata and aliasing, without data.
#include <algorithm>
#include <unordered_map>

#include "ir/dispatch/dispatcher.h"
#include "ir/primitive_rules.h"

namespace ingot {
namespace {

class MetaHandler : public Handler {
 public:
  Arg call(const Operator& op, const Args& args) override {
    if (!op.primitive) return op.body(args);
    PrimitiveResult result = inferResult(*op.primitive, args);
    if (op.primitive == Primitive::Write) {
      ++args[0].toTensor().storage()->version;
      return args[0];
    }
    return Tensor::withoutData(std::move(result.meta),
                               result.isView ? args[0].toTensor().storage() : nullptr);
  }
};

}  // namespace

Handler& metaHandler() {
  static MetaHandler stateless;
  return stateless;
}

Probe probe(const Operator& op, const Args& args) {
  std::unordered_map<const Storage*, uint64_t> versions;
  const Args metaArgs = mapTensors(args, [&](const Tensor& tensor) {
    versions.emplace(tensor.storage().get(), tensor.storage()->version);
    return Tensor::withoutData(tensor.meta(), tensor.storage());
  });
  const HandlerScope scope(metaHandler());
  Probe found{.result = metaHandler().call(op, metaArgs)};
  found.writes =
      std::ranges::any_of(versions, [](const auto& old) { return old.first->version != old.second; });
  forEachTensor(found.result, [&](const Tensor& tensor) {
    ++found.tensorCount;
    if (versions.contains(tensor.storage().get())) ++found.aliasCount;
  });
  return found;
}

}  // namespace ingot
