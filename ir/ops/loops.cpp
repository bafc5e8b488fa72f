#include "ir/ops/loops.h"

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/subclass_handler.h"

namespace ingot::ops {
namespace {

Tensors followedBy(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Tensors conformed(Tensors results, const Tensors& carried) {
  for (size_t i = 0; i < carried.size(); ++i) {
    requireSameType(results[i], "a loop's result", carried[i], "its initial value");
    results[i] = expanded(results[i], carried[i].sizes());
  }
  return results;
}

Tensors coordinatesOfLine(const Tensor& x, int64_t dim, const Tensor& index) {
  Tensors coordinates;
  for (int64_t each = 0; each < x.rank(); ++each)
    coordinates.push_back(each == wrapDim(dim, x.rank()) ? withRank(index, x.rank()) : coordinate(x, each));
  return coordinates;
}

/// The loop itself carries whether it goes on and the trip's number, and takes the count as its last operand.
Tensors run(const Tensor& given, const Tensors& carried, const Tensors& operands, const Trip& trip) {
  const Device& device = carried.front().device();
  const Tensor count = given.isNumber() ? prim::full({}, given.number(), DType::I64, device) : given;
  const Tensors start = followedBy({gt(count, 0), prim::full({}, 0, DType::I64, device)}, carried);
  const Tensors all = followedBy(operands, {count});
  bool isBatched = false;
  forEachTensor(Args{start, all}, [&](const Tensor& value) { isBatched = isBatched || value.isSubclass(); });
  const Tensors last =
      (isBatched ? subclassHandler() : handlerFor({start, all})).loop(start, all, [&](const Tensors& values) {
        Tensors next = conformed(trip(values[1], {values.begin() + 2, values.end() - 1}), carried);
        const Tensor index = values[1] + 1;
        Tensor goesOn = lt(index, values.back());
        if (next.size() > carried.size()) goesOn = goesOn & next.back();
        next.resize(carried.size());
        return followedBy({goesOn, index}, next);
      });
  return {last.begin() + 2, last.end()};
}

}  // namespace

Tensors loopFor(const Tensor& count, Tensors carried, const Tensors& operands, const Trip& trip,
                int64_t mostUnrolled) {
  if (carried.empty()) return carried;
  if (!count.isNumber() || count.number().isSymbolic() || count.number().toSym().value() > mostUnrolled)
    return run(count, carried, operands, trip);
  for (int64_t i = 0; i < count.number().toSym().value(); ++i) {
    const Tensor index = prim::full({}, i, DType::I64, carried.front().device());
    carried = conformed(trip(index, followedBy(carried, operands)), carried);
  }
  return carried;
}

Tensors loopWhile(const Tensor& most, const Tensors& carried, const Tensors& operands, const Trip& trip) {
  return most.isNumber() && most.number().is(0) ? carried : run(most, carried, operands, trip);
}

Tensor lineAt(const Tensor& x, int64_t dim, const Tensor& index) {
  return prim::gather(x, coordinatesOfLine(x, dim, index), false);
}

Tensor withLine(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& line) {
  return prim::scatter(x, coordinatesOfLine(x, dim, index), line, std::nullopt, false);
}

}  // namespace ingot::ops
