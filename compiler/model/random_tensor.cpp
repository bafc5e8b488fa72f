#include "compiler/model/random_tensor.h"

#include <cstring>

#include "ir/support/error.h"

namespace ingot {

void fillRandomly(Storage& storage, DType dtype, double low, double high, std::mt19937_64& generator) {
  dtype = partType(dtype);
  if (!isComputable(dtype)) fail("cannot make up values of the dtype {}", torchName(dtype));
  const auto width = static_cast<size_t>(byteSize(dtype));
  for (size_t at = 0; at + width <= storage.bytes.size(); at += width) {
    const auto store = [&](auto value) { std::memcpy(&storage.bytes[at], &value, width); };
    // The standard fixes the generator's output, but not that of its distributions.
    const uint64_t bits = generator() >> 11U;
    const double value = low + (high - low) * 0x1p-53 * static_cast<double>(bits);
    if (dtype == DType::F64) {
      store(value);
    } else if (dtype == DType::F32) {
      store(static_cast<float>(value));
    } else if (isHalf(dtype)) {
      store(floatToHalf(dtype, static_cast<float>(value)));
    } else {
      store(bits & 1U);
    }
  }
}

}  // namespace ingot
