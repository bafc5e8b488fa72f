#include "ir/tensor/schema.h"

#include <algorithm>
#include <charconv>

#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// The first `wanted` that is not inside brackets or quotes.
size_t findOutside(std::string_view text, char wanted) {
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if (letter == wanted && depth == 0) {
      return i;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (letter == '(' || letter == '[') {
      ++depth;
    } else if (letter == ')' || letter == ']') {
      --depth;
    }
  }
  return kNone;
}

std::vector<std::string_view> splitAtCommas(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!trimmed(text).empty()) {
    const size_t comma = findOutside(text, ',');
    parts.push_back(trimmed(text.substr(0, comma)));
    text = comma == kNone ? "" : text.substr(comma + 1);
  }
  return parts;
}

template <typename T>
std::optional<T> parseNumber(std::string_view text) {
  T value{};
  const char* end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

Arg parseItem(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text == "contiguous_format") return MemoryFormat::Contiguous;
  if (text == "strided") return Layout::Strided;
  if (text == "long") return DType::I64;
  if (text == "float") return DType::F32;
  if (text == "Mean") return 1;
  if (text.starts_with('"') || text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  if (const auto integer = parseNumber<int64_t>(text)) return *integer;
  if (const auto real = parseNumber<double>(text)) return *real;
  fail("the default value '{}' is not understood", text);
}

Arg parseDefault(std::string_view text) {
  if (!text.starts_with('[')) return parseItem(text);
  Arg::List items;
  for (const auto item : splitAtCommas(text.substr(1, text.size() - 2))) items.push_back(parseItem(item));
  return items;
}

/// Repeats a lone integer for a type such as `int[2]`.
Arg repeatedFor(std::string_view type, Arg value) {
  const size_t open = type.find('[');
  if (open == kNone || !value.is<Sym>()) return value;
  const auto count = parseNumber<size_t>(type.substr(open + 1, type.find(']') - open - 1));
  return count ? Arg(Arg::List(*count, value)) : value;
}

Parameter parseParameter(std::string_view text, bool keywordOnly) {
  const size_t space = findOutside(text, ' ');
  if (space == kNone) fail("the parameter '{}' needs a type and a name", text);
  Parameter parameter{.type = std::string(text.substr(0, space)), .keywordOnly = keywordOnly};
  if (const size_t open = parameter.type.find('('); open != kNone) {
    parameter.written = parameter.type.find('!') != kNone;
    parameter.type.erase(open, parameter.type.find(')') - open + 1);
  }
  const std::string_view rest = text.substr(space + 1);
  const size_t equals = rest.find('=');
  parameter.name = trimmed(rest.substr(0, equals));
  if (equals != kNone) {
    parameter.defaultValue = repeatedFor(parameter.type, parseDefault(trimmed(rest.substr(equals + 1))));
  }
  return parameter;
}

std::string parseTarget(std::string_view name) {
  const size_t colons = name.find("::");
  if (colons == kNone) fail("the operator '{}' needs a namespace", name);
  const std::string_view space = name.substr(0, colons);
  const bool overloaded = space != "prim" && space != "operator" && space != "torch" && space != "math";
  return fmt::format("{}.{}{}", space, name.substr(colons + 2),
                     overloaded && name.find('.') == kNone ? ".default" : "");
}

}  // namespace

Schema Schema::parse(std::string_view text) {
  const size_t open = text.find('(');
  const size_t length = open == kNone ? kNone : findOutside(text.substr(open + 1), ')');
  if (length == kNone) fail("the schema '{}' has no parameter list", text);
  Schema schema{.target = parseTarget(trimmed(text.substr(0, open))), .text = std::string(text)};
  bool keywordOnly = false;
  for (const auto part : splitAtCommas(text.substr(open + 1, length))) {
    if (part == "*") {
      keywordOnly = true;
    } else {
      schema.parameters.push_back(parseParameter(part, keywordOnly));
    }
  }
  return schema;
}

Args Schema::bind(Args args, const Keywords& keywords) const {
  const size_t positional = args.size();
  if (positional > parameters.size()) {
    fail("{} takes at most {} arguments, but got {}", target, parameters.size(), positional);
  }
  for (const Keyword& keyword : keywords) {
    const auto found = std::ranges::find(parameters, keyword.name, &Parameter::name);
    if (found == parameters.end()) fail("{} has no parameter '{}'", target, keyword.name);
    if (static_cast<size_t>(found - parameters.begin()) < positional ||
        std::ranges::count(keywords, keyword.name, &Keyword::name) > 1) {
      fail("{} got two values for '{}'", target, keyword.name);
    }
  }
  for (size_t i = positional; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const auto keyword = std::ranges::find(keywords, parameter.name, &Keyword::name);
    if (keyword != keywords.end()) {
      args.push_back(keyword->value);
    } else if (parameter.defaultValue) {
      args.push_back(*parameter.defaultValue);
    } else {
      fail("{} is missing its argument '{}'", target, parameter.name);
    }
  }
  for (size_t i = 0; i < args.size(); ++i) args[i] = repeatedFor(parameters[i].type, std::move(args[i]));
  return args;
}

}  // namespace ingot
