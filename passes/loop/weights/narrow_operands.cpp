#include <algorithm>
#include <map>

#include "ir/primitives/primitives.h"
#include "passes/loop/lower/lowering.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Undefined unless every element is a value of `dtype`.
Tensor narrowedExactly(const Tensor& data, DType dtype) {
  Tensor narrow = prim::map(ScalarOp::Cast, {data}, dtype);
  const Tensor differs =
      prim::map(ScalarOp::Ne, {prim::map(ScalarOp::Cast, {narrow}, DType::F32), data}, DType::F32);
  const Tensor dense = prim::copy(differs, contiguousStrides(differs.sizes()));
  return std::ranges::count(dense.bytes(), std::byte{1}) == 0 ? narrow : Tensor();
}

class Narrower {
 public:
  explicit Narrower(Program& program) : program_(program) {}

  void run(Nest& nest) {
    const auto half = std::ranges::find_if(nest.operands, isWidenedLoad);
    if (half == nest.operands.end()) return;
    const DType dtype = (*half)->operands[0]->dtype;
    nest.transform([&](const Expr& node) {
      if (!node.isDirectLoad() || node->dtype != DType::F32) return node;
      const BufferId narrow = narrowed(node->buffer, dtype);
      return narrow == node->buffer ? node : Expr::cast(program_.load(narrow, node->indices), DType::F32);
    });
  }

 private:
  BufferId narrowed(BufferId id, DType dtype) {
    const auto [entry, isNew] = known_.try_emplace({id, dtype}, id);
    Buffer buffer = program_.buffers[id];
    if (isNew && buffer.role == Buffer::Role::Weight && buffer.data.defined()) {
      buffer.dtype = dtype;
      buffer.data = narrowedExactly(buffer.data, dtype);
      if (buffer.data.defined()) entry->second = program_.add(std::move(buffer));
    }
    return entry->second;
  }

  Program& program_;
  std::map<std::pair<BufferId, DType>, BufferId> known_;
};

}  // namespace

void narrowOperands(Program& program) {
  Narrower narrower(program);
  for (Nest& nest : program.nests) {
    if (nest.form == Nest::Form::Contraction) narrower.run(nest);
  }
}

}  // namespace ingot::loop
