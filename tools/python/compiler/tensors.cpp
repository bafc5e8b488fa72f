// Lends the compiler memory that Python owns.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "ir/support/error.h"
#include "ir/support/pages.h"
#include "ir/tensor/tensor.h"
#include "tools/python/compiler/bindings.h"

namespace ingot::python {
namespace {

struct BorrowedStorage {
  BorrowedStorage(uintptr_t address, size_t size, nb::handle owner) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch and NumPy both give addresses as integers.
    storage->bytes = {reinterpret_cast<std::byte*>(address), size};
    storage->owner = std::shared_ptr<void>(owner.inc_ref().ptr(), [](void* object) {
      const nb::gil_scoped_acquire acquire;
      nb::handle(static_cast<PyObject*>(object)).dec_ref();
    });
  }

  std::shared_ptr<Storage> storage = std::make_shared<Storage>();
};

Tensor view(const BorrowedStorage& borrowed, const std::string& dtypeName, const Dims& sizes,
            const Dims& strides, int64_t offset) {
  const std::optional<DType> dtype = dtypeFromTorchName(dtypeName);
  if (!dtype) fail("the dtype {} is not known", dtypeName);
  return Tensor::fromStorage({.dtype = *dtype,
                              .sizes = {sizes.begin(), sizes.end()},
                              .strides = {strides.begin(), strides.end()},
                              .offset = offset},
                             borrowed.storage);
}

}  // namespace

void defineTensors(nb::module_& module) {
  module.def("page_out", [](const Tensor& tensor) { pageOut(tensor.storage()->bytes); });
  const nb::class_<Tensor> tensor(module, "Tensor");
  nb::class_<BorrowedStorage>(module, "Storage")
      .def(nb::init<uintptr_t, size_t, nb::handle>())
      .def("view", view);
}

}  // namespace ingot::python
