// The hash behind `ingot.digest`, for tensors, which need no compiler.
#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

void defineHasher(nanobind::module_& module);

}  // namespace ingot::python
