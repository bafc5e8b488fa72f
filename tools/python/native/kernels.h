// Lets artifacts call the Python kernels of user-defined operators.
#pragma once

#include <ingot/runtime.hpp>

#include "tools/python/native/arrays.h"

namespace ingot::python {

/// Runs the context with the kernels that are now registered. Needs the GIL, and releases it meanwhile. A
/// kernel's exception becomes the cause of an ingot.Error.
void runWithKernels(runtime::Context& context, const NumPy& numpy);

}  // namespace ingot::python
