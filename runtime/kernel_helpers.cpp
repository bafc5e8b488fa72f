#include "runtime/kernel_helpers.h"

#include <array>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/failure.h"
#include "runtime/sort.h"

namespace ingot::rt {
namespace {

template <double (*Function)(double)>
double unary(double x, double /*unused*/) {
  return Function(x);
}

/// Plain `lgamma` writes a global variable.
double logGamma(double x, double /*unused*/) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

constexpr auto kMath = std::to_array<double (*)(double, double)>(
    {unary<exp>,  unary<expm1>, unary<log>,   unary<log1p>, unary<sin>,  unary<cos>,
     unary<tan>,  unary<asin>,  unary<acos>,  unary<atan>,  unary<sinh>, unary<cosh>,
     unary<tanh>, unary<asinh>, unary<acosh>, unary<atanh>, unary<erf>,  unary<erfc>,
     logGamma,    pow,          atan2,        fmod});
static_assert(kMath.size() == static_cast<size_t>(abi::MathFunction::Count));

void reportFault(const abi::KernelCall* call, int64_t check, int64_t value, int64_t limit) {
  static_cast<Faults*>(call->owner)->report(check, value, limit);
}

constexpr abi::Helpers kHelpers = {.fault = reportFault, .math = kMath.data(), .sort = sortRow};

void fillIn(std::string& message, std::string_view placeholder, int64_t number) {
  for (size_t at = message.find(placeholder); at != std::string::npos; at = message.find(placeholder, at)) {
    message.replace(at, placeholder.size(), std::to_string(number));
  }
}

}  // namespace

const abi::Helpers& kernelHelpers() { return kHelpers; }

void Faults::report(int64_t check, int64_t value, int64_t limit) {
  const std::tuple fault(check, value, limit);
  const std::scoped_lock lock(mutex_);
  if (!any_ || fault < least_) least_ = fault;
  any_ = true;
}

void Faults::raise(const format::Tables& tables, const format::Step& step) {
  any_ = false;
  const auto [check, value, limit] = least_;
  if (check < 0 || std::cmp_greater_equal(check, step.faults.count)) {
    fail(INGOT_ERROR_FAULT, "step '%s' failed a check that has no message", tables.text(step.label));
  }
  std::string message = tables.text(format::part(tables.texts, step.faults)[static_cast<size_t>(check)]);
  fillIn(message, "{value}", value);
  fillIn(message, "{limit}", limit);
  fail(INGOT_ERROR_FAULT, "%s", message.c_str());
}

}  // namespace ingot::rt
