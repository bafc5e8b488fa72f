// ingot._native: the part of a call that has to be fast. ingot/_native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <ingot/runtime.hpp>
#include <optional>
#include <string>

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <algorithm>
#include <deque>
#include "compiler/artifact/snapshot.h"
#include "compiler/files/checkpoint.h"
#include "compiler/files/replaced_file.h"
#include "compiler/files/safetensors_index.h"
#include "ir/support/element_digest.h"
#include "ir/support/error_context.h"
#include "ir/support/hasher.h"
#include "runtime/handles.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/artifact_bytes.h"
#include "tools/python/native/contexts.h"
#include "tools/python/native/errors.h"
#include "tools/python/native/gpu_array.h"
#include "tools/python/native/kernels.h"

namespace ingot::python {
namespace {

using artifact::Snapshot;

nb::list listSafetensors(const nb::bytes& path) {
  const auto file = rt::MappedFile::open(path.c_str());
  nb::list all;
  for (const SafetensorsEntry& entry :
       withContext("not a whole safetensors file", [&] { return readSafetensorsIndex(file->bytes()); })) {
    const std::string_view dtype = entry.dtype && isSupported(*entry.dtype) ? shortName(*entry.dtype) : "";
    all.append(nb::make_tuple(entry.name, dtype, entry.sizes, lend(entry.bytes, file)));
  }
  return all;
}

nb::list listCheckpoint(const nb::bytes& path, const nb::callable& read) {
  const auto textOf = [&](const std::string& index) {
    const auto text = nb::cast<nb::bytes>(read(nb::bytes(index.c_str())));
    return std::string(text.c_str(), text.size());
  };
  nb::list files;
  for (const std::string& file : checkpointFiles(path.c_str(), textOf)) files.append(nb::bytes(file.c_str()));
  return files;
}

/// NumPy imports every other dtype by itself.
nb::object viewBf16(nb::handle value) {
  using Foreign = nb::ndarray<nb::ro, nb::device::cpu>;
  constexpr nb::dlpack::dtype kBf16 = {static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  auto given = std::make_unique<Foreign>();
  if (!nb::try_cast(value, *given) || given->dtype() != kBf16) return nb::none();
  const Foreign& array = *given;
  const nb::capsule owner(given.release(), [](void* held) noexcept { delete static_cast<Foreign*>(held); });
  const std::vector<size_t> sizes(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::cast(nb::ndarray<nb::numpy, const uint16_t>(array.data(), sizes.size(), sizes.data(), owner,
                                                         array.stride_ptr()));
}

std::string digestFields(const std::vector<std::string>& fields) {
  Hasher hasher;
  for (const std::string& field : fields) hasher.addField(field);
  return hasher.finish();
}

std::string digestAt(std::string_view subclass, std::string_view dtype, uintptr_t address, int64_t width,
                     const std::vector<int64_t>& sizes, const std::vector<int64_t>& steps) {
  const nb::gil_scoped_release release;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch and NumPy both give addresses as integers.
  return digestElements(subclass, dtype, {reinterpret_cast<const std::byte*>(address), width, sizes, steps});
}

runtime::Program loadProgram(const nb::bytes& path) {
  const std::string name(path.c_str(), path.size());
  const nb::gil_scoped_release release;
  return runtime::Program::load(name);
}

runtime::Program loadProgram(const ArtifactBytes& artifact) {
  const auto owner = std::make_shared<ArtifactBytes>(artifact);
  const nb::gil_scoped_release release;
  return runtime::Program::fromMemory(std::as_bytes(std::span(artifact.data(), artifact.size())), owner);
}

nb::list describePorts(std::span<const ingot_port_info* const> ports) {
  nb::list all;
  for (const ingot_port_info* port : ports) {
    nb::list shape;
    for (size_t i = 0; i < port->rank; ++i) {
      const bool fixed = port->min_sizes[i] == port->max_sizes[i];
      shape.append(fixed ? nb::object(nb::int_(port->min_sizes[i])) : nb::str(port->size_formulas[i]));
    }
    all.append(
        nb::make_tuple(port->name, ingot_dtype_name(port->dtype), nb::tuple(shape), port->written != 0));
  }
  return all;
}

/// `weights` has a name, an array and the short name of its dtype for each. The array may be None.
runtime::Program withWeights(const runtime::Program& program, const nb::list& weights) {
  std::deque<View> views;
  std::vector<ingot_named_tensor> named;
  for (const nb::handle weight : weights) {
    const bool isBf16 = nb::cast<std::string_view>(weight[2]) == "bf16";
    const bool isUsable =
        NumPy::view(weight[1], {.dtype = isBf16 ? INGOT_BF16 : INGOT_F32}, views.emplace_back());
    named.push_back({nb::cast<const char*>(weight[0]),
                     isUsable ? views.back().tensor() : ingot_tensor{.dtype = INGOT_OTHER_DTYPE}});
  }
  const nb::gil_scoped_release release;
  return program.withWeights(named);
}

nb::list namesOfWeights(const runtime::Program& program) {
  const rt::Manifest& manifest = program.get()->shared->manifest();
  nb::list all;
  for (const uint32_t port : manifest.externalWeights()) {
    nb::list names;
    names.append(manifest.text(manifest.ports[port].name));
    for (const format::Text alias : format::part(manifest.texts, manifest.ports[port].aliases))
      names.append(manifest.text(alias));
    all.append(names);
  }
  return all;
}

/// As bytes, since only the file says what they are.
nb::tuple notesOf(const runtime::Program& program) {
  const auto listed = [](std::span<const ingot_note> notes) {
    nb::dict all;
    for (const auto& [key, value] : notes) all[nb::bytes(key)] = nb::bytes(value);
    return all;
  };
  return nb::make_tuple(listed(program.metadata()), listed(program.provenance()));
}

nb::dict recoverWeights(const runtime::Program& program) {
  const auto context = std::make_shared<runtime::Context>(program);
  nb::dict all;
  for (const auto& [name, tensor] : program.get()->shared->recoverWeights(context->get()->context))
    all[name] = lend({static_cast<const std::byte*>(tensor.data), runtime::byteSize(tensor)}, context);
  return all;
}

class Runner {
 public:
  Runner(const runtime::Program& program, int threads)
      : contexts_(std::make_shared<Contexts>(program, threads)), entry_(*program.entries().front()) {}
  /// Another entry point, with the same state.
  Runner(const Runner& other, size_t entry)
      : contexts_(other.contexts_), entry_(*contexts_->program().entries()[entry]) {}

  nb::tuple describeProgram() const {
    nb::list names;
    for (const ingot_entry_info* entry : contexts_->program().entries()) names.append(entry->name);
    return nb::make_tuple(names, describePorts(contexts_->program().externalWeights()));
  }

  nb::tuple describe() const {
    return nb::make_tuple(describePorts(runtime::inputs(entry_)), describePorts(runtime::outputs(entry_)),
                          entry_.input_tree, entry_.output_tree);
  }

  void allowShortcuts(bool flatArguments, bool loneResult) {
    flatArguments_ = flatArguments;
    loneResult_ = loneResult;
  }

  nb::object call(nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
    nb::object outputs = flatArguments_ && kwargs.empty() ? run(args, false) : nb::none();
    if (outputs.is_none()) return self.attr("_call")(args, kwargs);
    return loneResult_ ? nb::borrow(PyTuple_GetItem(outputs.ptr(), 0)) : self.attr("_nest")(outputs);
  }

  nb::object run(const nb::tuple& inputs, bool asTorch) {
    if (inputs.size() != entry_.input_count) return nb::none();
    const Contexts::Lease context(*contexts_);
    prepare(*context, 0);
    if (!bindInputs(*context, inputs, asTorch)) return nb::none();
    const Torch* library = asTorch ? torch() : nullptr;
    nb::object outputs = bindOutputs(*context, [&](const ingot_tensor& like) {
      return library != nullptr ? library->allocate(like) : numpy_.allocate(like);
    });
    for (size_t i = 0; asTorch && i < entry_.input_count; ++i) {
      if (entry_.inputs[i]->written != 0 && !numpy_.owns(inputs[i])) torch()->markWritten(inputs[i]);
    }
    runWithKernels(*context, numpy_);
    takeLateOutputs(*context, library, outputs);
    return outputs;
  }

  nb::object runOnGpu(const nb::tuple& inputs, uintptr_t stream, nb::handle allocate, bool waits) {
    const Contexts::Lease context(*contexts_);
    prepare(*context, stream);
    View view;
    for (size_t i = 0; i < entry_.input_count; ++i) {
      if (!numpy_.owns(inputs[i])) {
        const void* tensor = PyCapsule_GetPointer(inputs[i].ptr(), "dltensor");
        if (tensor == nullptr) nb::raise_python_error();
        context->bindInputDlpack(i, tensor);
      } else if (NumPy::view(inputs[i], *entry_.inputs[i], view)) {
        context->bindInput(i, view.tensor());
      } else {
        return nb::none();
      }
    }
    nb::object outputs = bindOutputs(*context, [&](const ingot_tensor& like) -> NewArray {
      if (allocate.is_none()) return numpy_.allocate(like);
      const nb::object made = allocate(shapeOf(like), ingot_dtype_name(like.dtype));
      // NOLINTNEXTLINE(performance-no-int-to-ptr): libraries give addresses as integers.
      return {made[0], {reinterpret_cast<std::byte*>(nb::cast<uintptr_t>(made[1])), runtime::byteSize(like)}};
    });
    runWithKernels(*context, numpy_);
    if (waits) {
      const nb::gil_scoped_release release;
      context->wait();
    }
    takeLateOutputs(*context, nullptr, outputs);
    return outputs;
  }

  bool isOnGpu() const { return contexts_->isOnGpu(); }
  void synchronize() { contexts_->wait(); }

  const runtime::Program& program() const { return contexts_->program(); }

  void takeStateOf(const Runner& other) {
    const Contexts::Lease theirs(*other.contexts_);
    Contexts::Lease(*contexts_)->get()->context.takeStateOf(theirs->get()->context);
  }

  ArtifactBytes toArtifact() {
    const auto [bytes, owner] = Snapshot(*Contexts::Lease(*contexts_)).toMemory();
    return lend(bytes, owner);
  }

  std::string digest() {
    const Contexts::Lease context(*contexts_);
    const nb::gil_scoped_release release;
    Hasher hasher;
    hasher.addField("model");
    Snapshot(*context).write([&](std::span<const std::byte> bytes) { hasher.addBytes(bytes); });
    return hasher.finish();
  }

  void save(const nb::bytes& path) {
    const std::string name(path.c_str(), path.size());
    const Contexts::Lease context(*contexts_);
    const nb::gil_scoped_release release;
    try {
      ReplacedFile file(name);
      Snapshot(*context).write([&](std::span<const std::byte> bytes) { writeAll(file.descriptor(), bytes); });
      file.commit();
    } catch (const std::system_error& error) {
      rt::fail(INGOT_ERROR_FILE, "%s: cannot write the file: %s", name.c_str(),
               error.code().message().c_str());
    }
  }

  void reset() { contexts_->reset(); }
  void seed(uint64_t seed) { Contexts::Lease(*contexts_)->seed(seed); }
  int threads() { return Contexts::Lease(*contexts_)->threads(); }

 private:
  void prepare(runtime::Context& context, uintptr_t stream) const {
    if (contexts_->program().entries().size() > 1) context.select(entry_.name);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): libraries give streams as integers.
    if (isOnGpu()) context.setStream(reinterpret_cast<void*>(stream));
  }

  /// Null until the application has imported PyTorch.
  const Torch* torch() {
    if (!torch_) {
      const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
      if (!module.is_valid() || module.is_none()) return nullptr;
      // Python code may run in the constructor, and let another thread get here.
      Torch found(module);
      if (!torch_) torch_ = std::move(found);
    }
    return &*torch_;
  }

  bool bindInputs(runtime::Context& context, const nb::tuple& inputs, bool& anyTorch) {
    View view;
    for (size_t i = 0; i < entry_.input_count; ++i) {
      const nb::handle input = PyTuple_GetItem(inputs.ptr(), i);
      if (numpy_.owns(input)) {
        if (!NumPy::view(input, *entry_.inputs[i], view)) return false;
      } else {
        if (torch() == nullptr || !torch()->owns(input) || !torch()->view(input, view)) return false;
        anyTorch = true;
      }
      context.bindInput(i, view.tensor());
    }
    return true;
  }

  template <typename Allocate>
  nb::object bindOutputs(runtime::Context& context, Allocate allocate) const {
    nb::object outputs = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(entry_.output_count)));
    if (!outputs.is_valid()) nb::raise_python_error();
    for (size_t i = 0; i < entry_.output_count; ++i) {
      if (entry_.outputs[i]->depends_on_data != 0) continue;
      NewArray array = allocate(context.output(i));
      context.bindOutput(i, array.bytes);
      PyTuple_SetItem(outputs.ptr(), i, array.object.release().ptr());
    }
    return outputs;
  }

  /// Copies the outputs whose sizes only the call could tell.
  void takeLateOutputs(runtime::Context& context, const Torch* torch, const nb::object& outputs) const {
    for (size_t i = 0; i < entry_.output_count; ++i) {
      if (entry_.outputs[i]->depends_on_data == 0) continue;
      const ingot_tensor result = context.output(i);
      NewArray array = torch != nullptr ? torch->allocate(result) : numpy_.allocate(result);
      std::copy_n(static_cast<const std::byte*>(result.data), array.bytes.size(), array.bytes.data());
      PyTuple_SetItem(outputs.ptr(), i, array.object.release().ptr());
    }
  }

  std::shared_ptr<Contexts> contexts_;
  const ingot_entry_info& entry_;
  NumPy numpy_;
  std::optional<Torch> torch_;
  bool flatArguments_ = false;
  bool loneResult_ = false;
};

void define(nb::module_& module) {
  const nb::handle error = PyErr_NewExceptionWithDoc(
      "ingot.Error", "A refused file or argument, or a failed check. The message names the cause.", nullptr,
      nullptr);
  if (!error.is_valid()) nb::raise_python_error();
  nb::register_exception_translator(translateError, error.ptr());
  module.attr("Error") = error;
  module.attr("version") = ingot_version();
  // A daemon thread may still hold a model when the interpreter exits.
  nb::set_leak_warnings(false);

  module.def("read_safetensors", listSafetensors);
  module.def("checkpoint_files", listCheckpoint);
  module.def("view_bf16", viewBf16);
  module.def("digest_fields", digestFields);
  module.def("digest_elements", digestAt);
  nb::class_<runtime::Program>(module, "Program")
      .def_static("load", nb::overload_cast<const nb::bytes&>(loadProgram))
      .def_static("from_bytes", nb::overload_cast<const ArtifactBytes&>(loadProgram))
      .def("names_of_weights", namesOfWeights)
      .def("notes", notesOf)
      .def("recover_weights", recoverWeights)
      .def("with_weights", withWeights);
  defineGpuArray(module);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const runtime::Program&, int>())
      .def(nb::init<const Runner&, size_t>())
      .def("__call__", [](nb::pointer_and_handle<Runner> self, const nb::args& args,
                          const nb::kwargs& kwargs) { return self.p->call(self.h, args, kwargs); })
      .def("_describe", &Runner::describe)
      .def("_describe_program", &Runner::describeProgram)
      .def("seed", &Runner::seed,
           "Restarts the model's random numbers from a seed, as every later reset does too.")
      .def("_allow_shortcuts", &Runner::allowShortcuts)
      .def("_run", &Runner::run)
      .def("_run_on_gpu", &Runner::runOnGpu, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("_is_on_gpu", &Runner::isOnGpu)
      .def("synchronize", &Runner::synchronize,
           "Waits for the calls that are still on the GPU, and raises the error of one that failed.")
      .def_prop_ro("_program", &Runner::program, nb::rv_policy::copy)
      .def("_take_state_of", &Runner::takeStateOf)
      .def("_to_artifact", &Runner::toArtifact)
      .def("_digest", &Runner::digest)
      .def("_save", &Runner::save)
      .def("reset", &Runner::reset,
           "Returns the model's state to its first value, and gives back the memory of large calls.")
      .def_prop_ro("threads", &Runner::threads, "The most threads that a call uses.");
}

}  // namespace
}  // namespace ingot::python

NB_MODULE(_native, module) { ingot::python::define(module); }
