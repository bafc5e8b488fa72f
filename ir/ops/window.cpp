// Window functions.
#include <numbers>

#include "ir/ops/factory.h"

namespace ingot::ops {
namespace {

/// From positions between -1 and 1, in f64, and the window's own parameters.
using Curve = Tensor (*)(const Tensor& position, const std::vector<double>& parameters);

Tensor wave(const Tensor& position, int periods) { return cos(position * (periods * std::numbers::pi)); }

/// Each of `options` is an overload, the one more parameter that it takes, and that parameter's default.
void addWindow(OperatorTable& table, std::string_view name, Curve curve,
               const std::vector<std::tuple<std::string_view, std::string_view, double>>& options = {}) {
  std::vector<double> defaults;
  for (const auto& option : options) defaults.push_back(std::get<double>(option));
  const auto add = [&](std::string_view overload, const std::string& parameters, size_t count) {
    addFactory(table, fmt::format("{}_window{}({}", name, overload, parameters),
               [=](const Args& args, const Options& made) {
                 const Sym length = args[0].toSym();
                 std::vector<double> values = defaults;
                 for (size_t i = 2; i < count; ++i) values[i - 2] = args[i].toDouble();
                 const Sym span = count == 1 || args[1].toBool() ? length : length - 1;
                 const Tensor position =
                     convert((2 * arange(length, made.device)) - span, DType::F64) / max(span, 1);
                 return convert(where(convert(isEqual(length, 1), DType::Bool), 1, curve(position, values)),
                                made.dtype.value_or(DType::F32));
               });
  };
  std::string parameters = "int window_length";
  add("", parameters, 1);
  add(".periodic", parameters += ", bool periodic", 2);
  for (size_t count = 3; const auto& [overload, parameter, value] : options)
    add(overload, parameters += fmt::format(", float {}", parameter), count++);
}

}  // namespace

void addWindowOperators(OperatorTable& table) {
  using Values = std::vector<double>;
  addWindow(table, "hann", [](const Tensor& x, const Values&) { return 0.5 + (0.5 * wave(x, 1)); });
  addWindow(table, "bartlett", [](const Tensor& x, const Values&) { return 1 - abs(x); });
  addWindow(table, "blackman",
            [](const Tensor& x, const Values&) { return 0.42 + (0.5 * wave(x, 1)) + (0.08 * wave(x, 2)); });
  addWindow(table, "hamming",
            [](const Tensor& x, const Values& given) { return given[0] + (given[1] * wave(x, 1)); },
            {{".periodic_alpha", "alpha", 0.54}, {".periodic_alpha_beta", "beta", 0.46}});
  addWindow(table, "kaiser",
            [](const Tensor& x, const Values& given) {
              const auto bessel = [](const Tensor& value) {
                return call("aten.i0.default", {value}).toTensor();
              };
              return bessel(sqrt(1 - (x * x)) * given[0]) / bessel(convert(given[0], DType::F64));
            },
            {{".beta", "beta", 12}});
}

}  // namespace ingot::ops
