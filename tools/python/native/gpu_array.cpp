#include "tools/python/native/gpu_array.h"

#include <nanobind/ndarray.h>

#include <ingot/runtime.hpp>

#include "runtime/handles.h"

namespace ingot::python {
namespace {

namespace nb = nanobind;
using rt::cuda::Device;

class GpuMemory {
 public:
  GpuMemory(const runtime::Program& program, size_t bytes) : program_(program.get()->shared), bytes_(bytes) {
    if (program_->onDevice() == nullptr)
      throw runtime::Error(INGOT_ERROR_ARGUMENT, "the model is for the CPU");
    const Device::Scope scope(device());
    memory_.reserve(bytes, "a result");
  }
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory() {
    const Device::Scope scope(device());
    memory_ = {};
  }

  const Device& device() const { return program_->onDevice()->device(); }
  std::byte* data() const { return memory_.data(); }

  void copy(const nb::ndarray<nb::c_contig, nb::device::cpu>& host, bool uploads) const {
    if (host.nbytes() != bytes_) throw runtime::Error(INGOT_ERROR_ARGUMENT, "the array has another size");
    const nb::gil_scoped_release release;
    const Device::Scope scope(device());
    rt::cuda::copy(uploads ? data() : host.data(), uploads ? host.data() : data(), bytes_, nullptr);
    rt::cuda::wait(nullptr);
  }

 private:
  std::shared_ptr<const rt::Program> program_;
  size_t bytes_;
  rt::cuda::DeviceMemory memory_;
};

/// A DLPack capsule, which keeps the memory alive.
nb::ndarray<> toDlpack(nb::pointer_and_handle<GpuMemory> self, const nb::tuple& shape, uint8_t code,
                       uint8_t bits) {
  std::vector<size_t> sizes;
  for (const nb::handle size : shape) sizes.push_back(nb::cast<size_t>(size));
  return {self.p->data(),
          sizes.size(),
          sizes.data(),
          self.h,
          nullptr,
          {code, bits, 1},
          nb::device::cuda::value,
          self.p->device().ordinal()};
}

}  // namespace

void defineGpuArray(nb::module_& module) {
  nb::class_<GpuMemory>(module, "GpuMemory")
      .def(nb::init<const runtime::Program&, size_t>())
      .def_prop_ro("address", [](const GpuMemory& self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def_prop_ro("ordinal", [](const GpuMemory& self) { return self.device().ordinal(); })
      .def("copy", &GpuMemory::copy, nb::arg().noconvert(), nb::arg("uploads"))
      .def("to_dlpack", toDlpack, nb::rv_policy::reference);
}

}  // namespace ingot::python
