// Reading, printing and saving graphs.
#include <nanobind/stl/string.h>

#include "compiler/import/model_file.h"
#include "tools/python/compiler/bindings.h"

namespace ingot::python {
namespace {

std::string toPath(const nb::bytes& path) { return {path.c_str(), path.size()}; }

}  // namespace

void defineGraphs(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def_static("load",
                  [](const nb::bytes& path) { return loadModel(InputFile::open(toPath(path))).graph; })
      .def("text",
           [](const Graph& graph, bool verbose) { return printGraph(graph, GraphFormat::Text, {}, verbose); })
      .def("save", [](const Graph& graph, const nb::bytes& path, bool asJson) {
        saveModel(graph, toPath(path), asJson ? GraphFormat::Json : GraphFormat::Text);
      });
}

}  // namespace ingot::python
