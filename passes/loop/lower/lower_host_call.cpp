// A host call's buffers have row-major strides from the start, which keeps other passes from inlining,
// packing or re-ordering them.
#include <algorithm>

#include "passes/loop/lower/lowering.h"

namespace ingot::loop {
namespace {

BufferId rowMajor(Lowering& lowering, BufferId id) {
  Buffer& buffer = lowering.program.buffers[id];
  buffer.strides = contiguousStrides(buffer.sizes);
  return id;
}

BufferId inputBuffer(Lowering& lowering, const Lowered& value) {
  if (const auto whole = value.wholeBuffer(lowering.program)) {
    Buffer buffer = lowering.program.buffers[*whole];
    if (buffer.role == Buffer::Role::Input || buffer.role == Buffer::Role::State) return *whole;
    if (buffer.role == Buffer::Role::Weight && buffer.data.defined()) {
      // A buffer of its own, since the weight's other readers may want it in another order.
      if (!buffer.data.meta().isContiguous())
        buffer.data = prim::copy(buffer.data, contiguousStrides(buffer.sizes));
      return rowMajor(lowering, lowering.program.add(std::move(buffer)));
    }
  }
  return rowMajor(lowering, lowering.copy(value));
}

Expr startOf(const Program& program, BufferId id) {
  return program.load(id, Shape(program.buffers[id].sizes.size()));
}

std::vector<BufferId> addCall(Lowering& lowering) {
  HostCall call{lowering.argument("kernel").toString()};
  for (const Arg& input : lowering.argument("inputs").toList()) {
    std::optional<Expr>& start = call.inputs.emplace_back();
    if (!input.isNone()) start = startOf(lowering.program, inputBuffer(lowering, lowering.valueOf(input)));
  }
  Nest nest{std::move(call)};
  std::vector<BufferId> results;
  for (const Arg& sizes : lowering.argument("sizes").toList()) {
    const DType dtype = lowering.argument("dtypes").toList()[results.size()].toDType();
    results.push_back(rowMajor(lowering, lowering.temporary(dtype, sizes.toShape())));
    nest.stores.push_back({startOf(lowering.program, results.back()), Expr::reduced(dtype)});
  }
  lowering.add(std::move(nest));
  return results;
}

}  // namespace

Lowered lowerHostCall(Lowering& lowering) {
  const Args& args = lowering.node->args;
  auto& calls = lowering.hostCalls;
  auto call = std::ranges::find_if(calls, [&](const auto& made) {
    return std::equal(args.begin(), args.end() - 1, made.first->args.begin());
  });
  if (call == calls.end()) call = calls.emplace(calls.end(), lowering.node, addCall(lowering));
  return lowering.contentsOf(call->second[lowering.argument("result").toInt()]);
}

}  // namespace ingot::loop
