#include "tools/python/native/arrays.h"

#include <algorithm>
#include <ingot/runtime.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "ir/tensor/dtype.h"

namespace ingot::python {
namespace {

/// The runtime numbers its dtypes as the compiler does.
std::string nameOf(size_t dtype) { return std::string(torchName(static_cast<DType>(dtype))); }

nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

nb::object intern(const char* name) { return checked(PyUnicode_InternFromString(name)); }

bool isAligned(const View& view) {
  return reinterpret_cast<uintptr_t>(view.data) % ingot_dtype_size(view.dtype) == 0;
}

/// `format` is in the `struct` module's notation. A prefix means another byte order or no alignment.
std::optional<ingot_dtype> dtypeOfFormat(std::string_view format, ingot_dtype wanted) {
  static_assert(sizeof(long) == sizeof(int64_t));
  if (format == "Zf") return INGOT_C64;
  if (format == "Zd") return INGOT_C128;
  if (format.size() != 1) return std::nullopt;
  switch (format[0]) {
    case '?': return INGOT_BOOL;
    case 'B': return INGOT_U8;
    case 'b': return INGOT_I8;
    case 'h': return INGOT_I16;
    case 'i': return INGOT_I32;
    case 'l':
    case 'q': return INGOT_I64;
    case 'e': return INGOT_F16;
    case 'f': return INGOT_F32;
    case 'd': return INGOT_F64;
    case 'H': return wanted == INGOT_BF16 ? std::optional(wanted) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

nb::object shapeOf(const ingot_tensor& tensor) {
  nb::object shape = checked(PyTuple_New(static_cast<Py_ssize_t>(tensor.rank)));
  for (size_t i = 0; i < tensor.rank; ++i) {
    PyTuple_SetItem(shape.ptr(), i, checked(PyLong_FromLongLong(tensor.sizes[i])).release().ptr());
  }
  return shape;
}

NumPy::NumPy() {
  const nb::module_ numpy = nb::module_::import_("numpy");
  arrayType_ = numpy.attr("ndarray");
  empty_ = numpy.attr("empty");
  for (size_t i = 0; i < kDTypeCount; ++i)
    dtypes_[i] = numpy.attr("dtype")(i == INGOT_BF16 ? "uint16" : nameOf(i).c_str());
}

bool NumPy::view(nb::handle array, const ingot_port_info& port, View& view) {
  Py_buffer buffer;
  const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (port.written != 0 ? PyBUF_WRITABLE : 0);
  if (PyObject_GetBuffer(array.ptr(), &buffer, flags) != 0) {
    PyErr_Clear();
    return false;
  }
  const std::optional<ingot_dtype> dtype = dtypeOfFormat(buffer.format, port.dtype);
  static_assert(kMaxRank >= PyBUF_MAX_NDIM);
  view.data = buffer.buf;
  view.rank = static_cast<size_t>(buffer.ndim);
  std::copy_n(buffer.shape, view.rank, view.sizes.begin());
  // An array's buffer holds nothing but a reference to the array, which the caller has too.
  PyBuffer_Release(&buffer);
  if (!dtype) return false;
  view.dtype = *dtype;
  return isAligned(view);
}

NewArray NumPy::allocate(const ingot_tensor& like) const {
  nb::object array = empty_(shapeOf(like), dtypes_[like.dtype]);
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_WRITABLE) != 0) nb::raise_python_error();
  const std::span bytes(static_cast<std::byte*>(buffer.buf), static_cast<size_t>(buffer.len));
  PyBuffer_Release(&buffer);
  return {.object = std::move(array), .bytes = bytes};
}

Torch::Torch(nb::handle module)
    : tensorType_(module.attr("Tensor")),
      parameterType_(module.attr("nn").attr("Parameter")),
      empty_(module.attr("empty")),
      emptyKeywords_(nb::make_tuple(intern("dtype"), intern("device"))),
      cpu_(module.attr("device")("cpu")),
      incrementVersion_(module.attr("autograd").attr("graph").attr("increment_version")),
      dataPtr_(intern("data_ptr")),
      dtype_(intern("dtype")),
      isContiguous_(intern("is_contiguous")),
      isConj_(intern("is_conj")),
      isCpu_(intern("is_cpu")),
      isNeg_(intern("is_neg")),
      shape_(intern("shape")) {
  for (size_t i = 0; i < kDTypeCount; ++i) dtypes_[i] = module.attr(nameOf(i).c_str());
}

void* Torch::dataOf(nb::handle tensor) const {
  return reinterpret_cast<void*>(nb::cast<uintptr_t>(tensor.attr(dataPtr_)()));
}

bool Torch::view(nb::handle tensor, View& view) const {
  try {
    if (!nb::getattr(tensor, isCpu_).is(Py_True) || !tensor.attr(isContiguous_)().is(Py_True) ||
        tensor.attr(isNeg_)().is(Py_True)) {
      return false;
    }
    const nb::object dtype = tensor.attr(dtype_);
    const auto found =
        std::ranges::find_if(dtypes_, [&](const nb::object& known) { return known.is(dtype); });
    const auto shape = nb::cast<nb::tuple>(tensor.attr(shape_));
    if (found == dtypes_.end() || shape.size() > kMaxRank) return false;
    view.data = dataOf(tensor);
    view.dtype = static_cast<ingot_dtype>(found - dtypes_.begin());
    if (view.dtype >= INGOT_C64 && tensor.attr(isConj_)().is(Py_True)) return false;
    view.rank = shape.size();
    for (size_t i = 0; i < view.rank; ++i) view.sizes[i] = nb::cast<int64_t>(shape[i]);
    return isAligned(view);
  } catch (const nb::python_error& error) {
    // Sparse and nested tensors have no data pointer or no shape. The Python side says so.
    if (!error.matches(PyExc_RuntimeError)) throw;
    return false;
  }
}

NewArray Torch::allocate(const ingot_tensor& like) const {
  const nb::object shape = shapeOf(like);
  const std::array arguments = {shape.ptr(), dtypes_[like.dtype].ptr(), cpu_.ptr()};
  nb::object tensor = checked(PyObject_Vectorcall(empty_.ptr(), arguments.data(), 1, emptyKeywords_.ptr()));
  if (!tensor.type().is(tensorType_)) {
    throw runtime::Error(INGOT_ERROR_ARGUMENT,
                         "a compiled model cannot run while PyTorch is making fake tensors");
  }
  const std::span bytes(static_cast<std::byte*>(dataOf(tensor)), runtime::byteSize(like));
  return {.object = std::move(tensor), .bytes = bytes};
}

}  // namespace ingot::python
