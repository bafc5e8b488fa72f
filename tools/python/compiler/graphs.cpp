// Reading, printing, saving and compiling graphs.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <nanobind/stl/pair.h>
#include <deque>
#include "compiler/artifact/describe.h"
#include "compiler/cache/cached_compile.h"
#include "compiler/custom/operators.h"
#include "compiler/files/output_file.h"
#include "compiler/model/model_file.h"
#include "compiler/pt2/read/pt2.h"
#include "ir/dispatch/operator.h"
#include "ir/formats/digest.h"
#include "ir/graph/symbols.h"
#include "ir/replay/verifier.h"
#include "ir/support/error.h"
#include "ir/support/interruption.h"
#include "passes/normalize/passes.h"
#include "passes/pipeline/graph_pipeline.h"
#include "passes/pipeline/shared_state.h"
#include "tools/python/compiler/bindings.h"
#include "tools/python/native/artifact_bytes.h"
#include "tools/python/native/signals.h"

namespace ingot::python {
namespace {

std::string toPath(const nb::bytes& path) { return {path.c_str(), path.size()}; }

/// What a handler raises, as for Ctrl-C, ends the work.
void runSignalHandlers() {
  if (!takesSignals()) return;
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

struct Interruptible {
  InterruptionScope scope{runSignalHandlers};
};

/// Verifies the graph, and has the operators that Python defined call their kernels.
Graph withKernels(const Graph& graph) {
  const nb::object schemas = nb::module_::import_("ingot._serve.definitions").attr("kernel_schemas")();
  verifyStructure(graph);
  return callKernels(graph, nb::cast<std::vector<std::string>>(schemas));
}

void check(const Graph& graph) {
  const Graph expanded = withKernels(graph);
  const nb::gil_scoped_release release;
  reduceToPrimitives(expanded);
}

Graph withDefaultDtype(const Graph& graph, const std::string& name) {
  const std::optional<DType> dtype = dtypeFromTorchName(name);
  if (!dtype) fail("the dtype {} is not known", name);
  verifyStructure(graph);
  return spellOutDefaultDtype(graph, *dtype);
}

std::vector<Graph> withStatesNamedByMemory(const std::vector<std::pair<std::string, const Graph*>>& named) {
  std::vector<Graph> graphs;
  graphs.reserve(named.size());
  std::vector<std::pair<std::string, Graph*>> entries;
  for (const auto& [name, graph] : named) {
    entries.emplace_back(name, &graphs.emplace_back(withKernels(*graph)));
  }
  nameStatesByMemory(entries);
  return graphs;
}

using Names = std::map<std::string, std::string>;

/// The GIL keeps Python from changing the environment meanwhile.
std::optional<CacheFolder> cacheFor(const Options& options) {
  return options.usesCache ? CacheFolder::fromEnvironment() : std::nullopt;
}

ArtifactBytes compileGraphs(
    const std::vector<std::tuple<std::string, const Graph*, std::string, Names>>& named,
    const Options& options) {
  std::deque<Graph> expanded;
  std::vector<EntryGraph> entries;
  for (const auto& [name, graph, torchVersion, sizeNames] : named)
    entries.push_back({name, &expanded.emplace_back(withKernels(*graph)), torchVersion, sizeNames});
  const auto cache = cacheFor(options);
  std::shared_ptr<rt::Memory> memory;
  {
    const nb::gil_scoped_release release;
    memory = compileCached(entries, options, cache).toMemory(options.releasesWeights);
  }
  return lend(memory->bytes(), memory);
}

std::optional<ArtifactBytes> findArtifact(const Options& options) {
  const std::optional<CompileResult> found = findCached(options, cacheFor(options));
  if (!found) return std::nullopt;
  const std::shared_ptr<rt::Memory> memory = found->toMemory(options.releasesWeights);
  return lend(memory->bytes(), memory);
}

std::span<const std::byte> bytesOf(const ArtifactBytes& artifact) {
  return std::as_bytes(std::span(artifact.data(), artifact.size()));
}

auto describeArtifact(const ArtifactBytes& artifact) {
  const artifact::Description all = artifact::describe(bytesOf(artifact));
  const bool isForeign = all.devices.front() == "cpu" && !all.variants.empty() &&
                         std::ranges::none_of(all.variants, &artifact::Description::Variant::runsHere);
  return std::tuple(isForeign, all.metadata, all.provenance);
}

void saveArtifact(const ArtifactBytes& artifact, const nb::bytes& path) {
  OutputFile file(toPath(path));
  file.write(bytesOf(artifact));
  file.commit();
}

auto loadGraph(const nb::bytes& path) {
  const InputFile file = InputFile::open(toPath(path));
  Graph graph = loadModel(file).graph;
  const ModelNotes notes = ModelNotes::of(file);
  nb::dict metadata;
  for (const auto& [key, value] : notes.metadata) metadata[nb::bytes(key.c_str())] = nb::bytes(value.c_str());
  return std::tuple(std::move(graph), notes.torchVersion, metadata);
}

Graph withUnitSizes(const Graph& graph, const std::vector<std::pair<size_t, size_t>>& dimensions) {
  std::map<std::string, int64_t> sizes;
  for (const auto& [input, dimension] : dimensions) {
    if (const Atom* symbol = asSymbol(graph.placeholders().at(input)->meta().sizes.at(dimension)))
      sizes[symbol->name] = 1;
  }
  return fixSizes(graph, sizes);
}

auto conventionOf(const Graph& graph) {
  std::vector<std::pair<std::string, std::string_view>> inputs;
  for (const Node* input : graph.placeholders()) {
    const bool isTensor = input->annotation.kind == Annotation::Kind::Tensor;
    inputs.emplace_back(input->target, shortName(isTensor ? input->meta().dtype : DType::I64));
  }
  return std::pair(graph.convention.inputTree, inputs);
}

}  // namespace

void defineGraphs(nb::module_& module) {
  module.def("compile", compileGraphs, nb::call_guard<Interruptible>());
  module.def("knows_operator",
             [](const std::string& target) { return OperatorTable::builtin().find(target) != nullptr; });
  module.def("find_artifact", findArtifact);
  module.def("describe_artifact", describeArtifact);
  module.def("save_artifact", saveArtifact);
  module.def("with_states_named_by_memory", withStatesNamedByMemory);
  nb::class_<Graph>(module, "Graph")
      .def_static("load", loadGraph, nb::call_guard<Interruptible>())
      .def_static("from_program", readExportedProgram)
      .def("check", check, nb::call_guard<Interruptible>())
      .def("convention", conventionOf)
      .def("with_default_dtype", withDefaultDtype)
      .def("with_unit_sizes", withUnitSizes)
      .def(
          "digest", [](const Graph& graph) { return digest(graph); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("text",
           [](const Graph& graph, bool verbose) { return printGraph(graph, GraphFormat::Text, {}, verbose); })
      .def("save", [](const Graph& graph, const nb::bytes& path, bool asJson) {
        saveModel(graph, toPath(path), asJson ? GraphFormat::Json : GraphFormat::Text);
      });
}

}  // namespace ingot::python
