// The Dense key: computing with the reference kernels.
#include <algorithm>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/generator.h"
#include "ir/kernels/elements.h"
#include "ir/kernels/kernels.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/support/error.h"
#include "ir/support/interruption.h"

namespace ingot {
namespace {

Tensor viewOfPart(const Tensor& tensor, bool imaginary) {
  const Tensor part = prim::slice(kernels::pairsOf(tensor), tensor.rank(), imaginary ? 1 : 0, 1);
  return kernels::restrided(part, tensor.sizes(), {part.strides().begin(), part.strides().end() - 1});
}

void compute(Primitive primitive, const Args& args, const Tensor& result) {
  const auto tensor = [&](size_t i) { return args[i].toTensor(); };
  using enum Primitive;
  switch (primitive) {
    case Full: kernels::fill(result, args[1].toScalar()); break;
    case Iota: kernels::iota(result); break;
    case Map: kernels::map(result, toScalarOp(args[0]), args[1].toTensors(), args[2].toDType()); break;
    case Reduce: kernels::reduce(result, tensor(0), toCombiner(args[1]), args[2].toDims()); break;
    case Scan: kernels::scan(result, tensor(0), toCombiner(args[1]), args[2].toInt()); break;
    case Sort: kernels::sort(result, tensor(0), args[1].toInt(), args[2].toBool()); break;
    case BindSize:
    case Copy: kernels::copy(result, tensor(0)); break;
    case Reshape: kernels::reshape(result, tensor(0)); break;
    case Overwrite: kernels::overwrite(result, tensor(0), tensor(1), overwrittenRegion(args)); break;
    case Pad: kernels::pad(result, tensor(0), args[1].toShape(), args[3].toScalar()); break;
    case Concat: kernels::concat(result, args[0].toTensors(), args[1].toInt()); break;
    case Gather: kernels::gather(result, tensor(0), args[1].toTensors(), args[2].toBool()); break;
    case Scatter:
      kernels::scatter(result, tensor(0), args[1].toTensors(), tensor(2),
                       args[3].isNone() ? std::nullopt : std::optional(toCombiner(args[3])),
                       args[4].toBool());
      break;
    case Matmul: kernels::matmul(result, tensor(0), tensor(1)); break;
    case Convolution:
      kernels::convolution(result, tensor(0), tensor(1), args[2].toDims(), args[3].toDims());
      break;
    case Attention:
      kernels::attention(result, tensor(0), tensor(1), tensor(2),
                         {.bias = tensor(3),
                          .kept = tensor(6),
                          .scale = args[4].toDouble(),
                          .causal = args[5].toBool(),
                          .safe = args[7].toBool()});
      break;
    case Complex:
      kernels::copy(viewOfPart(result, false), tensor(0));
      kernels::copy(viewOfPart(result, true), tensor(1));
      break;
    case Part: kernels::copy(result, viewOfPart(tensor(0), args[1].toBool())); break;
    case Assert:
      if (kernels::readAll<int64_t>(tensor(0))[0] == 0) fail("{}", args[1].toString());
      kernels::fill(result, true);
      break;
    default: bug("{} has no kernel", targetOf(primitive));
  }
}

class DenseHandler : public Handler {
 public:
  Arg call(const Operator& op, const Args& args) override {
    refuseWrappers(op, args, DispatchKey::Dense);
    // A user-defined operator gives its host call a body, which runs its kernel.
    if (op.body) return op.body(args);
    if (op.primitive == Primitive::HostCall)
      fail("the kernel {} belongs to an application, so the interpreter cannot run it", args[0].toString());
    PrimitiveResult inferred = inferResult(*op.primitive, args);
    if (op.primitive == Primitive::Write) return write(args[0].toTensor(), args[1].toTensor());
    if (inferred.isView) return Tensor::fromStorage(std::move(inferred.meta), args[0].toTensor().storage());
    const Tensor result = Tensor::allocate(std::move(inferred.meta));
    if (result.numel() != 0) compute(*op.primitive, args, result);
    return result;
  }

  std::vector<Tensor> loop(std::vector<Tensor> carried, const std::vector<Tensor>& operands,
                           const LoopBody& body) override {
    while (kernels::readAll<int64_t>(carried[0])[0] != 0) {
      pollInterruption();
      carried.insert(carried.end(), operands.begin(), operands.end());
      carried = body(carried);
    }
    for (Tensor& value : carried) value = prim::copy(value, contiguousStrides(value.sizes()));
    return carried;
  }

  Tensor generator() override {
    // Draws continue one stream from call to call, outside any scope, and threads must not race for it.
    thread_local const Tensor state = newGenerator();
    return state;
  }

  Tensor resized(const Tensor& self, const Shape& sizes) override {
    if (self.sizes() == sizes) return self;
    TensorMeta meta = metaHandler().resized(self, sizes).meta();
    const int64_t needed = ((meta.offset + meta.numel()) * byteSize(meta.dtype)).value();
    Storage& storage = *self.storage();
    if (meta.numel() != 0 && needed > std::ssize(storage.bytes)) {
      const std::shared_ptr<Storage> larger = Storage::allocate(needed);
      std::ranges::copy(storage.bytes, larger->bytes.begin());
      storage.bytes = larger->bytes;
      storage.owner = larger->owner;
    }
    return Tensor::fromStorage(std::move(meta), self.storage());
  }

 private:
  static Tensor write(const Tensor& self, const Tensor& source) {
    // Two storages can wrap the same memory, so compare addresses rather than identity.
    const std::span<std::byte> to = self.storage()->bytes;
    const std::span<std::byte> from = source.storage()->bytes;
    const bool overlap =
        std::less()(to.data(), from.data() + from.size()) && std::less()(from.data(), to.data() + to.size());
    kernels::copy(self, overlap ? prim::copy(source, contiguousStrides(source.sizes())) : source);
    ++self.storage()->version;
    return self;
  }
};

}  // namespace

Handler& denseHandler() {
  static DenseHandler stateless;
  return stateless;
}

}  // namespace ingot
