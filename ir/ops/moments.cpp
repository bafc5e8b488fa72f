#include "ir/ops/moments.h"

#include "ir/dispatch/functions.h"
#include "ir/ops/promotion.h"

namespace ingot::ops {

Tensor centerOf(const Tensor& x, const Dims& dims) {
  Tensor estimate = mean(convert(x, DType::F64), dims, true);
  if (x.dtype() != DType::F64) return estimate;
  // With no wider type to sum in, a second pass measures the first one's error.
  return estimate + mean(x - where(isInf(estimate), 0, estimate), dims, true);
}

}  // namespace ingot::ops
