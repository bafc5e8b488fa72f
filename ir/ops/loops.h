// Loops inside an operator's body. Traced, each becomes a `while_loop`, so it needs no primitive of its own.
#pragma once

#include "ir/ops/families.h"

namespace ingot::ops {

/// From the trip's number, a 0-d i64, and the carried tensors followed by the operands, to the next carried
/// ones. It may use no other tensor.
using Trip = std::function<Tensors(const Tensor& index, const Tensors& values)>;

/// `count` is an integer or a 0-d tensor. A fixed count of at most `mostUnrolled` gives straight code.
Tensors loopFor(const Tensor& count, Tensors carried, const Tensors& operands, const Trip& trip,
                int64_t mostUnrolled = 4);
/// `trip` gives one more result, a 0-d Bool, and the loop ends early if that is false.
Tensors loopWhile(const Tensor& most, const Tensors& carried, const Tensors& operands, const Trip& trip);

/// The slice of length 1 at a 0-d `index`, and `x` with that slice replaced.
Tensor lineAt(const Tensor& x, int64_t dim, const Tensor& index);
Tensor withLine(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& line);

/// A 0-d Bool.
inline Tensor anyOf(const Tensor& flags) { return gt(sum(flags), 0); }

}  // namespace ingot::ops
