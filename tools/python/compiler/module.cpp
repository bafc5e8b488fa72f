// ingot._compiler: everything that needs the graph or LLVM, so that `import ingot` loads neither.
#include <ingot/runtime.hpp>

#include "ir/support/error.h"
#include "tools/python/compiler/bindings.h"

namespace ingot::python {
namespace {

/// A message may quote a path that is not UTF-8.
void raise(PyObject* type, const std::string& text) {
  const nb::object message = nb::steal(PyUnicode_DecodeFSDefault(text.c_str()));
  if (message.is_valid()) PyErr_SetObject(type, message.ptr());
}

void translateError(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(static_cast<PyObject*>(type), error.what());
  } catch (const runtime::Error& error) {
    raise(static_cast<PyObject*>(type), error.what());
  } catch (const InternalError& error) {
    raise(PyExc_RuntimeError, fmt::format("{}\nThis is a bug in Ingot. Please report it.", error.what()));
  }
}

void define(nb::module_& module) {
  // ingot._native keeps the type alive.
  const nb::object error = nb::module_::import_("ingot._native").attr("Error");
  nb::register_exception_translator(translateError, error.ptr());
  nb::set_leak_warnings(false);
  defineTensors(module);
  defineGraphs(module);
  defineFingerprints(module);
  defineComparisons(module);
}

}  // namespace
}  // namespace ingot::python

NB_MODULE(_compiler, module) { ingot::python::define(module); }
