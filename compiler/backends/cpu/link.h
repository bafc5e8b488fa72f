// From object files to the image that an artifact holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ingot::cpu {

struct Image {
  std::vector<std::byte> bytes;
  std::map<std::string, uint64_t> offsets;
};

/// Lays code and constants out in one position-independent block. Anything undefined is a bug.
Image link(const std::vector<std::string>& objects);

}  // namespace ingot::cpu
