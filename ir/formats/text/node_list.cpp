// The list prints values with `str`, so strings and devices have no quotes, and cannot be read as Python.
#include "ir/formats/text/node_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "ir/formats/text/python_syntax.h"

namespace ingot {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

/// Splits at the commas outside brackets.
std::vector<std::string_view> itemsOf(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size())
      depth += std::string_view("([{").find(text[i]) != kNone   ? 1
               : std::string_view(")]}").find(text[i]) != kNone ? -1
                                                                : 0;
    if (i < text.size() && (text[i] != ',' || depth > 0)) continue;
    if (const std::string_view item = trimmed(text.substr(start, i - start));
        i < text.size() || !item.empty())
      items.push_back(item);
    start = i + 1;
  }
  return items;
}

bool isDevice(std::string_view text) {
  const std::string_view type = text.substr(0, text.find(':'));
  return type == "cpu" || type == "cuda" || type == "meta" || type == "mps" || type == "xpu";
}

bool isLiteral(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const bool isNumber =
      !text.empty() && text[0] >= '0' && text[0] <= '9' && text.find_first_not_of("0123456789.e+-j") == kNone;
  return isNumber || text == "None" || text == "True" || text == "False" || text == "inf" || text == "nan" ||
         text == "Ellipsis" || text.starts_with("torch.") || text.starts_with("slice(");
}

std::string valueOf(std::string_view text, int depth = 0) {
  if (depth > python::Reader::kMaxHeight)
    fail("an argument nests deeper than {} levels", python::Reader::kMaxHeight);
  if (text.starts_with('%')) return std::string(text.substr(1));
  if ((text.starts_with('(') && text.ends_with(')')) || (text.starts_with('[') && text.ends_with(']'))) {
    std::vector<std::string> items;
    for (const std::string_view item : itemsOf(text.substr(1, text.size() - 2)))
      items.push_back(valueOf(item, depth + 1));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  if (isDevice(text)) return fmt::format("device({})", python::quote(text));
  return isLiteral(text) ? std::string(text) : python::quote(text);
}

std::vector<std::string> argumentsOf(std::string_view target, std::string_view text) {
  constexpr std::string_view kStart = "(args = (";
  constexpr std::string_view kMiddle = "), kwargs = {";
  const size_t middle = text.rfind(kMiddle);
  if (!text.starts_with(kStart) || middle == kNone || middle < kStart.size() || !text.ends_with("})"))
    fail("expected `(args = (...), kwargs = {{...}})`; is the line cut short?");
  std::string_view positional = text.substr(kStart.size(), middle - kStart.size());
  std::vector<std::string> arguments;
  // In these, a string that may hold commas and brackets is all that stands after or before the tensors.
  const bool hasMessage = target.ends_with("_assert_scalar.default") || target.ends_with("_assert_async.msg");
  const size_t split = hasMessage                           ? positional.find(", ")
                       : target.ends_with("einsum.default") ? positional.find(", [")
                                                            : kNone;
  if (split != kNone) {
    const std::string_view first = positional.substr(0, split);
    const std::string_view rest = positional.substr(split + 2);
    arguments.push_back(hasMessage ? valueOf(first) : python::quote(first));
    if (hasMessage) arguments.push_back(python::quote(rest));
    positional = hasMessage ? "" : rest;
  }
  for (const std::string_view item : itemsOf(positional)) arguments.push_back(valueOf(item));
  const std::string_view keywords = text.substr(middle + kMiddle.size());
  for (const std::string_view item : itemsOf(keywords.substr(0, keywords.size() - 2))) {
    const size_t colon = item.find(':');
    if (colon == kNone) fail("expected `name: value` among the keyword arguments");
    arguments.push_back(
        fmt::format("{} = {}", item.substr(0, colon), valueOf(trimmed(item.substr(colon + 1)))));
  }
  return arguments;
}

/// Empty for a placeholder, which goes to `inputs`.
std::string statementOf(std::string_view line, std::vector<std::string>& inputs) {
  constexpr std::string_view kTarget = "[target=";
  const size_t open = line.find(kTarget);
  const size_t close = line.find(']', open);
  const size_t equals = line.rfind("= ", open);
  if (!line.starts_with('%') || close == kNone || equals == kNone)
    fail("expected `%name : ... = kind[target=...]` or `return`");
  const std::string_view name = line.substr(1, line.find_first_of(" :") - 1);
  const std::string_view kind = line.substr(equals + 2, open - equals - 2);
  const std::string_view target = line.substr(open + kTarget.size(), close - open - kTarget.size());
  if (kind == "placeholder") {
    inputs.emplace_back(name);
    return {};
  }
  const std::string attribute = fmt::format("getattr(self, {})", python::quote(target));
  if (kind == "get_attr") return fmt::format("{} = {}", name, attribute);
  std::vector<std::string> arguments = argumentsOf(target, line.substr(close + 1));
  std::string function(target.starts_with("_operator.") ? target.substr(1) : target);
  if (kind == "call_module") {
    function = attribute;
  } else if (kind == "call_method" && !arguments.empty()) {
    function = fmt::format("{}.{}", arguments.front(), target);
    arguments.erase(arguments.begin());
  } else if (kind != "call_function") {
    fail("'{}' is not a kind of node", kind);
  }
  return fmt::format("{} = {}({})", name, function, fmt::join(arguments, ", "));
}

}  // namespace

std::string translateNodeList(std::string_view text) {
  const size_t heading = text.find(kNodeListHeading);
  const auto first = std::ranges::count(text.substr(0, heading), '\n');
  std::vector<std::string> inputs = {"self"};
  std::string body;
  int64_t number = first;
  for (const auto part : std::views::split(text.substr(heading + kNodeListHeading.size()), '\n')) {
    const std::string_view line = trimmed({part.begin(), part.end()});
    ++number;
    try {
      if (!line.empty())
        body += "    " + (line.starts_with("return") ? std::string(line) : statementOf(line, inputs));
    } catch (const Error& error) {
      fail("line {}: {}", number, error.what());
    }
    body += '\n';
  }
  return fmt::format("{}def forward({}):{}", std::string(first, '\n'), fmt::join(inputs, ", "), body);
}

}  // namespace ingot
