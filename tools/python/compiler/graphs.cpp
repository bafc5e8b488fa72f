// Reading, printing, saving and compiling graphs.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>

#include "compiler/artifact/writer.h"
#include "compiler/driver.h"
#include "compiler/import/model_file.h"
#include "compiler/import/pt2.h"
#include "ir/verifier.h"
#include "passes/graph_pipeline.h"
#include "tools/python/compiler/bindings.h"
#include "tools/python/native/artifact_bytes.h"

namespace ingot::python {
namespace {

std::string toPath(const nb::bytes& path) { return {path.c_str(), path.size()}; }

void check(const Graph& graph) {
  verifyStructure(graph);
  reduceToPrimitives(graph);
}

ArtifactBytes compileGraph(const Graph& graph) {
  std::shared_ptr<rt::Memory> memory;
  {
    const nb::gil_scoped_release release;
    verifyStructure(graph);
    memory = artifact::toMemory(compile(graph));
  }
  return lend(memory->bytes(), memory);
}

}  // namespace

void defineGraphs(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def_static("load",
                  [](const nb::bytes& path) { return loadModel(InputFile::open(toPath(path))).graph; })
      .def_static("from_program", readExportedProgram)
      .def("check", check, nb::call_guard<nb::gil_scoped_release>())
      .def("compile", compileGraph)
      .def("text",
           [](const Graph& graph, bool verbose) { return printGraph(graph, GraphFormat::Text, {}, verbose); })
      .def("save", [](const Graph& graph, const nb::bytes& path, bool asJson) {
        saveModel(graph, toPath(path), asJson ? GraphFormat::Json : GraphFormat::Text);
      });
}

}  // namespace ingot::python
