// The compile options, by the names that Python gives them.
#include <nanobind/stl/map.h>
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

loop::Precision toPrecision(nb::handle value) {
  if (value.is_none() || value.equal(nb::str("f32"))) return loop::Precision::F32;
  if (value.equal(nb::str("bf16"))) return loop::Precision::Bf16;
  fail("must be 'f32', 'bf16' or None");
}

nb::object toCalls(nb::handle value) {
  // These can be iterated too, but not over calls.
  const bool isOneValue =
      nb::isinstance<nb::str>(value) || nb::hasattr(value, "keys") || nb::hasattr(value, "dtype");
  if (!value.is_none() && (isOneValue || !nb::isinstance<nb::iterable>(value)))
    fail("must be an iterable of calls, each a tuple of arguments or a dict of keywords");
  return nb::borrow(value);
}

std::map<std::string, std::string> toNotes(nb::handle value) {
  std::map<std::string, std::string> notes;
  if (!value.is_none() && !nb::try_cast(value, notes)) fail("must map strings to strings");
  return notes;
}

void takeSamples(Options& options, const std::vector<std::vector<Tensor>>& samples) {
  options.calls = nb::none();
  for (const std::vector<Tensor>& inputs : samples) {
    NamedTensors& sample = options.samples.emplace_back();
    for (const Tensor& input : inputs) sample.push_back({"", input});
  }
}

/// Each is also a keyword of `ingot.compile`. `ingot.verify` and `torch.compile` take them from here.
const std::map<std::string, void (*)(Options&, nb::handle)>& setters() {
  static const std::map<std::string, void (*)(Options&, nb::handle)> table = {
      {"calibrate", [](Options& to, nb::handle value) { to.calls = toCalls(value); }},
      {"compile_cache", [](Options& to, nb::handle value) { to.usesCache = isTrue(value); }},
      {"cpus", [](Options& to, nb::handle value) { to.cpus = toNames(value); }},
      {"external_weights", [](Options& to, nb::handle value) { to.externalWeights = isTrue(value); }},
      {"gpus", [](Options& to, nb::handle value) { to.architectures = toNames(value); }},
      {"metadata", [](Options& to, nb::handle value) { to.metadata = toNotes(value); }},
      {"precision", [](Options& to, nb::handle value) { to.precision = toPrecision(value); }},
      {"quantize", [](Options& to, nb::handle value) { to.quantization = toQuantization(value); }},
      {"tf32", [](Options& to, nb::handle value) { to.allowsTf32 = isTrue(value); }},
      {"tune", [](Options& to, nb::handle value) { to.tunes = isTrue(value); }},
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
      // Samples would fill the screen.
      const std::string shown = name == "calibrate" || name == "metadata"
                                    ? fmt::format("a {}", nb::inst_name(value).c_str())
                                    : nb::repr(value).c_str();
      fail("{} is {}, but {}", name, shown, rule.what());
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
      .def_ro("calls", &Options::calls)
      .def_rw("metadata", &Options::metadata)
      .def_rw("source_key", &Options::sourceKey)
      .def_rw("releases_weights", &Options::releasesWeights)
      .def("take_samples", takeSamples)
      .attr("names") = optionNames();
}

}  // namespace ingot::python
