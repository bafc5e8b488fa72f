// Turns Ingot's exceptions into Python's, for both extensions.
#pragma once

#include <nanobind/nanobind.h>

#include <ingot/runtime.hpp>

#include "ir/support/error.h"
#include "runtime/failure.h"

namespace ingot::python {

/// `error` is ingot.Error.
inline void translateError(const std::exception_ptr& thrown, void* error) {
  const auto raise = [](void* type, const std::string& text) {
    // A message may quote a path that is not UTF-8.
    const nanobind::object message = nanobind::steal(PyUnicode_DecodeFSDefault(text.c_str()));
    if (message.is_valid()) PyErr_SetObject(static_cast<PyObject*>(type), message.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& refusal) {
    raise(error, refusal.what());
  } catch (const runtime::Error& refusal) {
    raise(error, refusal.what());
  } catch (const rt::Failure& refusal) {
    raise(error, refusal.what());
  } catch (const InternalError& fault) {
    raise(PyExc_RuntimeError, fmt::format("{}\nThis is a bug in Ingot. Please report it.", fault.what()));
  }
}

}  // namespace ingot::python
