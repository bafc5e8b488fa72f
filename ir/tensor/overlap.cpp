#include "ir/tensor/overlap.h"

#include <algorithm>
#include <vector>

#include "ir/support/error.h"

namespace ingot {
namespace {

intptr_t addressOf(const Tensor& tensor) { return reinterpret_cast<intptr_t>(tensor.rawData()); }

/// The lowest address and the one after the highest.
std::pair<intptr_t, intptr_t> extentOf(const Tensor& tensor) {
  const int64_t width = byteSize(tensor.dtype());
  intptr_t low = addressOf(tensor);
  intptr_t high = low + width;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const int64_t span = ((tensor.size(dim) - 1) * tensor.strides()[dim] * width).value();
    (span < 0 ? low : high) += span;
  }
  return {low, high};
}

std::vector<intptr_t> sortedAddresses(const Tensor& tensor) {
  std::vector<intptr_t> addresses = {addressOf(tensor)};
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const int64_t step = tensor.strides()[dim].value() * byteSize(tensor.dtype());
    if (step == 0) continue;
    const size_t count = addresses.size();
    addresses.resize(count * tensor.size(dim).value());
    for (size_t i = count; i < addresses.size(); ++i) addresses[i] = addresses[i - count] + step;
  }
  std::ranges::sort(addresses);
  return addresses;
}

}  // namespace

bool sharesMemory(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  if (!a.hasData() || !b.hasData()) return a.storage() == b.storage();
  const auto [aLow, aHigh] = extentOf(a);
  const auto [bLow, bHigh] = extentOf(b);
  if (aHigh <= bLow || bHigh <= aLow) return false;
  const std::vector<intptr_t> others = sortedAddresses(b);
  const int64_t aWidth = byteSize(a.dtype());
  const int64_t bWidth = byteSize(b.dtype());
  return std::ranges::any_of(sortedAddresses(a), [&](intptr_t address) {
    const auto next = std::ranges::upper_bound(others, address - bWidth);
    return next != others.end() && *next < address + aWidth;
  });
}

void checkWrittenInputIsApart(std::string_view name, const Tensor& written, std::string_view otherName,
                              const Tensor& other) {
  if (sharesMemory(written, other)) {
    fail("input '{}' is written by the call, but overlaps input '{}' in memory", name, otherName);
  }
}

}  // namespace ingot
