// Lets `ingot.verify` judge values as the command does.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "compiler/debug/decisions.h"
#include "tools/python/compiler/bindings.h"

namespace ingot::python {
namespace {

std::pair<double, double> compare(const Tensor& actual, const Tensor& expected,
                                  std::optional<double> tolerance) {
  const debug::Comparison found = debug::compare({{"", actual}}, {{"", expected}}, tolerance).front();
  return {found.error, found.tolerance};
}

std::vector<std::string> decisions(const Graph& graph) {
  std::vector<std::string> names;
  for (const auto& node : graph.nodes()) {
    if (debug::isDecision(*node)) names.push_back(node->name);
  }
  return names;
}

}  // namespace

void defineComparisons(nb::module_& module) {
  module.def("compare", compare, nb::arg(), nb::arg(), nb::arg().none());
  module.def("decisions", decisions);
}

}  // namespace ingot::python
