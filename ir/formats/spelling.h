// How the stored forms spell enumerations and devices.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "ir/graph/graph.h"

namespace ingot {

/// The names of an enumeration's values, in order.
template <typename Enum, size_t N>
struct Spelling {
  std::array<std::string_view, N> names;

  constexpr std::string_view operator[](Enum value) const { return names.at(static_cast<size_t>(value)); }
  constexpr std::optional<Enum> find(std::string_view name) const {
    for (size_t i = 0; i < N; ++i) {
      if (names[i] == name) return static_cast<Enum>(i);
    }
    return std::nullopt;
  }
};

inline constexpr Spelling<MemoryFormat, 4> kMemoryFormatNames = {
    {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"}};
inline constexpr Spelling<Layout, 8> kLayoutNames = {
    {"strided", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "_mkldnn", "jagged"}};
inline constexpr Spelling<Attribute::Kind, 3> kAttributeKindNames = {{"parameter", "buffer", "constant"}};
inline constexpr Spelling<Annotation::Kind, 7> kAnnotationKindNames = {
    {"unknown", "none", "tensor", "int", "bool", "float", "list"}};
inline constexpr Spelling<Node::Kind, 4> kNodeKindNames = {
    {"placeholder", "get_attr", "call_function", "output"}};
inline constexpr Spelling<OutputSpec::Kind, 3> kOutputKindNames = {
    {"result", "input_write", "attribute_write"}};

/// The reverse of `Device::str`. Throws Error.
Device parseDevice(std::string_view text);

}  // namespace ingot
