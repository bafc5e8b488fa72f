// The names that Python allows, which are those of nodes, sizes and subclasses.
#pragma once

#include <algorithm>
#include <string_view>

namespace ingot::python {

inline bool isDigit(char c) { return c >= '0' && c <= '9'; }

inline bool isWordCharacter(char c) {
  const bool isAscii = static_cast<unsigned char>(c) < 0x80;
  return !isAscii || isDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

inline bool isIdentifier(std::string_view text) {
  return !text.empty() && !isDigit(text[0]) && std::ranges::all_of(text, isWordCharacter);
}

/// `prefix` and then digits, as PyTorch names symbols.
inline bool isNumbered(std::string_view name, std::string_view prefix) {
  return name.size() > prefix.size() && name.starts_with(prefix) &&
         std::ranges::all_of(name.substr(prefix.size()), isDigit);
}

}  // namespace ingot::python
