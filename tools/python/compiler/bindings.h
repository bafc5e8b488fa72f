// The parts of ingot._compiler, which ingot/_compiler.pyi describes. Each is in the file of its name.
#pragma once

#include <nanobind/nanobind.h>

#include "compiler/schedule/options.h"

namespace ingot::python {

namespace nb = nanobind;

struct Options : CompileOptions {
  bool usesCache = true;
  /// What `calibrate` was given, until Python has made `samples` of it.
  nb::object calls = nb::none();
};

void defineOptions(nb::module_& module);
/// Binds `ingot::Tensor` as `Tensor`.
void defineTensors(nb::module_& module);
/// Binds `ingot::Graph` as `Graph`.
void defineGraphs(nb::module_& module);
void defineFingerprints(nb::module_& module);
void defineComparisons(nb::module_& module);

}  // namespace ingot::python
