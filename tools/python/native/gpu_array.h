// Memory on a GPU, for results whose library cannot allocate them, and for what stays there between calls.
#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

void defineGpuArray(nanobind::module_& module);

}  // namespace ingot::python
