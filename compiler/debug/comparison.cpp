#include "compiler/debug/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/files/strided_copy.h"
#include "ir/kernels/elements.h"
#include "ir/support/error.h"

namespace ingot::debug {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool areAlike(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// What the differences of a tensor's elements are measured against.
///
/// That is its largest finite magnitude, but a mask of -1e9 would then excuse any error in the logits beside
/// it. So where large magnitudes stand far above all the others, those others get a scale of their own.
class Scales {
 public:
  explicit Scales(const std::vector<double>& values) {
    constexpr double kSmallestMarker = 1000;
    constexpr double kGap = 16;
    std::vector<double> large;
    double largestOrdinary = 0;
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      if (std::abs(value) < kSmallestMarker / kGap) {
        largestOrdinary = std::max(largestOrdinary, std::abs(value));
      } else {
        large.push_back(std::abs(value));
      }
    }
    // Zeros beside markers have no magnitude to go by.
    large.push_back(largestOrdinary == 0 && !large.empty() ? 1 : largestOrdinary);
    std::ranges::sort(large);
    for (size_t i = 0; i < large.size(); ++i) {
      if (i + 1 == large.size() || (large[i + 1] >= kSmallestMarker && large[i + 1] / kGap > large[i]))
        tops_.push_back(large[i]);
    }
  }

  double of(double value) const { return *std::ranges::lower_bound(tops_, std::abs(value)); }

 private:
  /// The largest magnitude in each group, ascending.
  std::vector<double> tops_;
};

double relativeError(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.sizes() != expected.sizes()) return kInfinity;
  const std::vector<double> got = valuesOf(actual);
  const std::vector<double> wanted = valuesOf(expected);
  const Scales scales(wanted);
  double error = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (areAlike(got[i], wanted[i])) continue;
    if (!std::isfinite(got[i] - wanted[i])) return kInfinity;
    const double scale = scales.of(wanted[i]);
    error = std::max(error, scale > 0 ? std::abs(got[i] - wanted[i]) / scale : kInfinity);
  }
  if (error > 0) return error;
  // Doubles cannot tell large integers apart.
  return isInteger(actual.dtype()) &&
                 !std::ranges::equal(toRowMajor(actual).bytes(), toRowMajor(expected).bytes())
             ? kInfinity
             : 0;
}

}  // namespace

std::vector<double> valuesOf(const Tensor& tensor) {
  if (isComplex(tensor.dtype())) return kernels::readAll<double>(kernels::pairsOf(tensor));
  if (!isComputable(tensor.dtype())) fail("cannot read values of the dtype {}", torchName(tensor.dtype()));
  return kernels::readAll<double>(tensor);
}

std::vector<Comparison> compare(const NamedTensors& actual, const NamedTensors& expected,
                                std::optional<double> tolerance) {
  std::vector<Comparison> comparisons;
  for (const auto& [name, wanted] : expected) {
    const auto found = std::ranges::find(actual, name, &NamedTensor::name);
    comparisons.push_back(
        {name, found == actual.end() ? kInfinity : relativeError(found->tensor, wanted),
         isFloat(wanted.dtype()) ? tolerance.value_or(isHalf(wanted.dtype()) ? 2e-2 : 2e-4) : 0});
  }
  return comparisons;
}

bool allPass(const std::vector<Comparison>& comparisons) {
  return std::ranges::all_of(comparisons, &Comparison::passes);
}

double relativeNoise(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> got = valuesOf(actual);
  const std::vector<double> wanted = valuesOf(expected);
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i])) signal += wanted[i] * wanted[i];
    if (!areAlike(got[i], wanted[i])) noise += (got[i] - wanted[i]) * (got[i] - wanted[i]);
  }
  if (noise == 0) return 0;
  return std::isfinite(noise) ? std::sqrt(noise / signal) : kInfinity;
}

int64_t countNans(const Tensor& tensor) {
  return isFloat(tensor.dtype())
             ? std::ranges::count_if(valuesOf(tensor), [](double value) { return std::isnan(value); })
             : 0;
}

Tensor copyOf(const Tensor& tensor) {
  Tensor copy = Tensor::allocate(tensor.dtype(), tensor.sizes());
  copyElements(tensor, copy);
  return copy;
}

NamedTensors copyOf(const NamedTensors& tensors) {
  NamedTensors copies;
  for (const auto& [name, tensor] : tensors) copies.push_back({name, copyOf(tensor)});
  return copies;
}

}  // namespace ingot::debug
