// A kernel gets copies, because it may keep an array, and the arena's memory is reused and freed.
#include "tools/python/native/kernels.h"

#include <algorithm>
#include <cstdio>
#include <optional>
#include <vector>

namespace ingot::python {
namespace {

struct Kernel {
  nb::object function;
  const NumPy* numpy = nullptr;
  std::optional<nb::python_error> raised;
};

nb::object copyOf(const ingot_tensor& tensor, const NumPy& numpy) {
  if (tensor.data == nullptr && tensor.rank == 0) return nb::none();
  NewArray array = numpy.allocate(tensor);
  std::copy_n(static_cast<const std::byte*>(tensor.data), array.bytes.size(), array.bytes.data());
  return std::move(array.object);
}

nb::tuple typeOf(const ingot_tensor& tensor) {
  nb::list shape;
  for (const int64_t size : runtime::sizes(tensor)) shape.append(size);
  return nb::make_tuple(ingot_dtype_name(tensor.dtype), nb::tuple(shape));
}

void store(nb::handle result, const ingot_tensor& output) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(result.ptr(), &buffer, PyBUF_C_CONTIGUOUS) != 0) nb::raise_python_error();
  const bool fits = static_cast<size_t>(buffer.len) == runtime::byteSize(output);
  if (fits) std::copy_n(static_cast<const char*>(buffer.buf), buffer.len, static_cast<char*>(output.data));
  PyBuffer_Release(&buffer);
  if (!fits) throw std::length_error("a result has the wrong size");
}

int callKernel(const ingot_kernel_call* call, void* user) {
  Kernel& kernel = *static_cast<Kernel*>(user);
  const nb::gil_scoped_acquire acquire;
  try {
    nb::list inputs;
    nb::list types;
    for (size_t i = 0; i < call->input_count; ++i) inputs.append(copyOf(call->inputs[i], *kernel.numpy));
    for (size_t i = 0; i < call->output_count; ++i) types.append(typeOf(call->outputs[i]));
    const nb::object results = kernel.function(inputs, types);
    for (size_t i = 0; i < call->output_count; ++i) store(results[i], call->outputs[i]);
    return 0;
  } catch (nb::python_error& error) {
    const nb::python_error& raised = kernel.raised.emplace(std::move(error));
    std::snprintf(call->message, call->message_capacity, "%s: %s",
                  nb::str(raised.type().attr("__name__")).c_str(), nb::str(raised.value()).c_str());
    return 1;
  }
}

}  // namespace

void runWithKernels(runtime::Context& context, const NumPy& numpy) {
  const std::span names = context.program().hostKernels();
  std::vector<Kernel> kernels(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    kernels[i].function = nb::module_::import_("ingot._serve.definitions").attr("find_kernel")(names[i]);
    kernels[i].numpy = &numpy;
    context.setKernel(names[i], callKernel, &kernels[i]);
  }
  try {
    const nb::gil_scoped_release release;
    context.run();
  } catch (const runtime::Error& error) {
    if (error.status() == INGOT_ERROR_INTERRUPTED) nb::raise_python_error();
    for (Kernel& kernel : kernels) {
      if (!kernel.raised) continue;
      // An interrupt or an exit is not the kernel's failure.
      if (!kernel.raised->matches(PyExc_Exception)) throw std::move(*kernel.raised);
      const nb::object message = nb::steal(PyUnicode_DecodeFSDefault(error.what()));
      nb::raise_from(*kernel.raised, nb::module_::import_("ingot._native").attr("Error"), "%U",
                     message.ptr());
    }
    throw;
  }
}

}  // namespace ingot::python
