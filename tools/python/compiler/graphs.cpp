// Reading, printing, saving and compiling graphs.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "compiler/cache/cached_compile.h"
#include "compiler/custom/operators.h"
#include "compiler/import/model_file.h"
#include "compiler/import/pt2.h"
#include "ir/digest.h"
#include "ir/verifier.h"
#include "passes/graph_pipeline.h"
#include "tools/python/compiler/bindings.h"
#include "tools/python/native/artifact_bytes.h"

namespace ingot::python {
namespace {

std::string toPath(const nb::bytes& path) { return {path.c_str(), path.size()}; }

/// Verifies the graph, and has the operators that Python defined call their kernels.
Graph withKernels(const Graph& graph) {
  const nb::object schemas = nb::module_::import_("ingot._operators").attr("kernel_schemas")();
  verifyStructure(graph);
  return callKernels(graph, nb::cast<std::vector<std::string>>(schemas));
}

void check(const Graph& graph) {
  const Graph expanded = withKernels(graph);
  const nb::gil_scoped_release release;
  reduceToPrimitives(expanded);
}

ArtifactBytes compileGraph(const Graph& graph, bool useCache) {
  const Graph expanded = withKernels(graph);
  // The GIL keeps Python from changing the environment meanwhile.
  const auto cache = useCache ? CacheFolder::fromEnvironment() : std::nullopt;
  std::shared_ptr<rt::Memory> memory;
  {
    const nb::gil_scoped_release release;
    memory = compileCached(expanded, {}, cache).toMemory();
  }
  return lend(memory->bytes(), memory);
}

}  // namespace

void defineGraphs(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def_static("load",
                  [](const nb::bytes& path) { return loadModel(InputFile::open(toPath(path))).graph; })
      .def_static("from_program", readExportedProgram)
      .def("check", check)
      .def(
          "digest", [](const Graph& graph) { return digest(graph); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("compile", compileGraph)
      .def("text",
           [](const Graph& graph, bool verbose) { return printGraph(graph, GraphFormat::Text, {}, verbose); })
      .def("save", [](const Graph& graph, const nb::bytes& path, bool asJson) {
        saveModel(graph, toPath(path), asJson ? GraphFormat::Json : GraphFormat::Text);
      });
}

}  // namespace ingot::python
