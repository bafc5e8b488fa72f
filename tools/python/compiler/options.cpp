// The compile options, by the names that Python gives them.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "ir/support/error.h"
#include "ir/support/suggestion.h"
#include "tools/python/compiler/bindings.h"

namespace ingot::python {
namespace {

bool isTrue(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

std::vector<std::string> toNames(nb::handle value) {
  std::vector<std::string> names;
  if (nb::isinstance<nb::str>(value)) return {nb::cast<std::string>(value)};
  if (!nb::isinstance<nb::iterable>(value) || !nb::try_cast(nb::list(value), names))
    fail("must be a name or a list of names");
  return names;
}

loop::Quantization toQuantization(nb::handle value) {
  if (value.is_none()) return loop::Quantization::None;
  if (value.equal(nb::str("int8"))) return loop::Quantization::Int8;
  if (value.equal(nb::str("int4"))) return loop::Quantization::Int4;
  fail("must be 'int8', 'int4' or None");
}

/// Each is also a keyword of `ingot.compile`. `ingot.verify` and `torch.compile` take them from here.
const std::map<std::string, void (*)(Options&, nb::handle)>& setters() {
  static const std::map<std::string, void (*)(Options&, nb::handle)> table = {
      {"compile_cache", [](Options& to, nb::handle value) { to.usesCache = isTrue(value); }},
      {"cpus", [](Options& to, nb::handle value) { to.cpus = toNames(value); }},
      {"external_weights", [](Options& to, nb::handle value) { to.externalWeights = isTrue(value); }},
      {"gpus", [](Options& to, nb::handle value) { to.architectures = toNames(value); }},
      {"quantize", [](Options& to, nb::handle value) { to.quantization = toQuantization(value); }},
      {"tf32", [](Options& to, nb::handle value) { to.allowsTf32 = isTrue(value); }},
  };
  return table;
}

std::vector<std::string> optionNames() {
  std::vector<std::string> names;
  for (const auto& [name, set] : setters()) names.push_back(name);
  return names;
}

Options readOptions(const nb::kwargs& given) {
  Options options;
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    if (!setters().contains(name)) fail("there is no option {}{}", name, didYouMean(name, optionNames()));
    try {
      setters().at(name)(options, value);
    } catch (const Error& rule) {
      fail("{} is {}, but {}", name, nb::repr(value).c_str(), rule.what());
    }
  }
  if (!options.architectures.empty()) options.device = DeviceKind::Cuda;
  if (options.allowsTf32 && options.device != DeviceKind::Cuda) fail("tf32 needs gpus");
  return options;
}

}  // namespace

void defineOptions(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", [](Options* self, const nb::kwargs& given) { new (self) Options(readOptions(given)); })
      .attr("names") = optionNames();
}

}  // namespace ingot::python
