// The digest of a plain tensor. Python's runtime extension builds this too, so it takes bare memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// `width` and `steps` count bytes.
struct StridedElements {
  const std::byte* first = nullptr;
  int64_t width = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> steps;
};

/// Takes the elements in row-major order, whatever their strides. `dtype` is PyTorch's name for it.
std::string digestElements(std::string_view subclass, std::string_view dtype,
                           const StridedElements& elements);

}  // namespace ingot
