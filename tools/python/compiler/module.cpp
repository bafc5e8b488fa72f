// ingot._compiler: everything that needs the graph or LLVM, so that `import ingot` loads neither.
#include "tools/python/compiler/bindings.h"
#include "tools/python/native/errors.h"

namespace ingot::python {
namespace {

void define(nb::module_& module) {
  // ingot._native keeps the type alive.
  const nb::object error = nb::module_::import_("ingot._native").attr("Error");
  nb::register_exception_translator(translateError, error.ptr());
  nb::set_leak_warnings(false);
  defineOptions(module);
  defineTensors(module);
  defineGraphs(module);
  defineFingerprints(module);
  defineComparisons(module);
}

}  // namespace
}  // namespace ingot::python

NB_MODULE(_compiler, module) { ingot::python::define(module); }
