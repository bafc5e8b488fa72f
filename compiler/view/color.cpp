#include "compiler/view/color.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace ingot {
namespace {

enum class Style : uint8_t {
  Plain = 0,
  Bold = 1,
  Dim = 2,
  Red = 31,
  Green = 32,
  Yellow = 33,
  Magenta = 35,
  Cyan = 36
};

void append(std::string& result, std::string_view text, Style style) {
  result += style == Style::Plain || text.empty()
                ? std::string(text)
                : fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text);
}

std::string_view take(std::string_view& text, size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

bool isInName(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c > 127; }

void appendName(std::string& result, std::string_view name, bool isCalled) {
  constexpr std::string_view kPrefix = "torch.ops.";
  if (name.starts_with(kPrefix)) append(result, take(name, kPrefix.size()), Style::Dim);
  const bool isKeyword =
      name == "class" || name == "def" || name == "return" || name == "for" || name == "kernel";
  append(result, name, isKeyword ? Style::Magenta : isCalled ? Style::Yellow : Style::Plain);
}

}  // namespace

std::string colorGraph(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (text[0] == '#') {
      append(result, take(text, text.find('\n')),
             text.starts_with("# File") || text.starts_with("# ingot") ? Style::Dim : Style::Green);
    } else if (text[0] == '"') {
      size_t end = 1;
      while (end < text.size() && text[end] != '"' && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
      append(result, take(text, end + 1), Style::Cyan);
    } else if (isInName(text[0])) {
      const std::string_view name = take(text, std::ranges::find_if_not(text, isInName) - text.begin());
      appendName(result, name, text.starts_with('('));
    } else {
      result += take(text, 1);
    }
  }
  return result;
}

std::string colorDiff(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Style style = text[0] == '-' ? Style::Red : text[0] == '+' ? Style::Green : Style::Bold;
    append(result, take(text, text.find('\n')), style);
    result += take(text, 1);
  }
  return result;
}

}  // namespace ingot
