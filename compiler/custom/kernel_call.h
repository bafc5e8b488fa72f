// From a user-defined operator's arguments to a call of its kernel.
#pragma once

#include "compiler/custom/operators.h"

namespace ingot {

/// Throws Error unless a kernel can take every parameter.
void checkKernelSchema(const Schema& schema);

/// Dispatches a host call for each result. On dense tensors that runs `kernel`, which may otherwise be null.
std::vector<Tensor> callKernel(const Schema& schema, const Args& args, const std::vector<ResultType>& results,
                               ingot_kernel kernel, void* user);

}  // namespace ingot
