#include "ir/support/element_digest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "ir/support/hasher.h"

namespace ingot {
namespace {

/// Any byte but zero is true.
void addTruths(Hasher& hasher, std::span<const std::byte> bytes) {
  std::array<std::byte, 256> batch{};
  for (size_t at = 0; at < bytes.size(); at += batch.size()) {
    const std::span part = bytes.subspan(at, std::min(batch.size(), bytes.size() - at));
    std::ranges::transform(part, batch.begin(),
                           [](std::byte value) { return std::min(value, std::byte{1}); });
    hasher.addBytes(std::span(batch).first(part.size()));
  }
}

}  // namespace

std::string digestElements(std::string_view subclass, std::string_view dtype,
                           const StridedElements& elements) {
  const auto& [first, width, sizes, steps] = elements;
  Hasher hasher;
  hasher.addField("tensor");
  hasher.addField(subclass);
  hasher.addField(dtype);
  hasher.addField(fmt::format("[{}]", fmt::join(sizes, ", ")));
  if (std::ranges::count(sizes, 0) > 0) return hasher.finish();

  // The dimensions from `outer` on lie together in runs of bytes.
  size_t outer = sizes.size();
  int64_t run = width;
  while (outer > 0 && (sizes[outer - 1] == 1 || steps[outer - 1] == run)) run *= sizes[--outer];
  const bool isBool = dtype == "bool";
  std::vector<int64_t> index(outer);
  for (const std::byte* at = first;;) {
    const std::span bytes(at, static_cast<size_t>(run));
    isBool ? addTruths(hasher, bytes) : hasher.addBytes(bytes);
    size_t dim = outer;
    for (; dim > 0 && ++index[dim - 1] == sizes[dim - 1]; --dim) {
      index[dim - 1] = 0;
      at -= (sizes[dim - 1] - 1) * steps[dim - 1];
    }
    if (dim == 0) return hasher.finish();
    at += steps[dim - 1];
  }
}

}  // namespace ingot
