#include "tools/python/native/hashing.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "ir/support/hasher.h"

namespace ingot::python {

namespace nb = nanobind;

void defineHasher(nb::module_& module) {
  using Bytes = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;
  nb::class_<Hasher>(module, "Hasher")
      .def(nb::init<>())
      .def("add_bytes",
           [](Hasher& hasher, const Bytes& bytes) {
             const nb::gil_scoped_release release;
             hasher.addBytes(std::as_bytes(std::span(bytes.data(), bytes.size())));
           })
      .def("add_field", &Hasher::addField)
      .def("finish", &Hasher::finish);
}

}  // namespace ingot::python
