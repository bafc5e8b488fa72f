#include "ir/formats/json/json.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "ir/support/error.h"

namespace ingot {
namespace {

// Readers recurse over documents, so depth is bounded before any of them sees one. A value takes far
// more memory than its text, so values are counted too.
void checkLimits(std::string_view text) {
  if (text.size() > Json::kMaxBytes)
    fail("the JSON has {} bytes, but the limit is {}", text.size(), Json::kMaxBytes);
  size_t values = 0;
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      inString = !inString;
    } else if (inString) {
      i += c == '\\' ? 1 : 0;
    } else if (c == ',' || c == '[' || c == '{') {
      if (++values > Json::kMaxValues)
        fail("the JSON has more values than the limit of {}", Json::kMaxValues);
      if (c != ',' && ++depth > Json::kMaxDepth)
        fail("the JSON nests deeper than {} levels", Json::kMaxDepth);
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

std::string spell(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> spellMembers(const JsonMembers& members) {
  std::vector<std::string> items;
  items.reserve(members.size());
  for (const auto& [key, value] : members) items.push_back(jsonString(key) + ": " + value);
  return items;
}

std::string block(char open, const std::vector<std::string>& items, char close) {
  std::string text(1, open);
  for (const std::string& item : items) {
    text += text.size() == 1 ? "\n  " : ",\n  ";
    for (const char c : item) {
      text += c;
      if (c == '\n') text += "  ";
    }
  }
  if (!items.empty()) text += '\n';
  return text + close;
}

}  // namespace

Json Json::parse(std::string_view text) {
  checkLimits(text);
  try {
    return {std::make_shared<const nlohmann::json>(nlohmann::json::parse(text)), {}};
  } catch (const nlohmann::json::exception& error) {
    // The library's message starts with its own error code in brackets, and may quote a token of any length.
    const std::string_view message = error.what();
    fail("invalid JSON: {:.300}", message.substr(message.find("] ") + 2));
  }
}

bool Json::isNull() const { return value_->is_null(); }
bool Json::isBool() const { return value_->is_boolean(); }
bool Json::isInt() const { return value_->is_number_integer(); }
bool Json::isNumber() const { return value_->is_number(); }
bool Json::isString() const { return value_->is_string(); }
bool Json::isArray() const { return value_->is_array(); }
bool Json::isObject() const { return value_->is_object(); }

bool Json::toBool() const {
  expect(isBool(), "true or false");
  return value_->get<bool>();
}

int64_t Json::toInt() const {
  expect(isInt(), "an integer");
  expect(!value_->is_number_unsigned() || std::in_range<int64_t>(value_->get<uint64_t>()),
         "a 64-bit integer");
  return value_->get<int64_t>();
}

double Json::toDouble() const {
  if (isString()) {
    if (toString() == "Infinity") return std::numeric_limits<double>::infinity();
    if (toString() == "-Infinity") return -std::numeric_limits<double>::infinity();
    if (toString() == "NaN") return std::numeric_limits<double>::quiet_NaN();
  }
  expect(isNumber(), "a number");
  return value_->get<double>();
}

const std::string& Json::toString() const {
  expect(isString(), "a string");
  return value_->get_ref<const std::string&>();
}

std::vector<Json> Json::items() const {
  expect(isArray(), "an array");
  std::vector<Json> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) items.push_back(child(item, key_));
  return items;
}

std::vector<Json> Json::members() const {
  expect(isObject(), "an object");
  std::vector<Json> members;
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    members.push_back(child(value, key));
  }
  return members;
}

Json Json::onlyMember() const {
  expect(isObject() && value_->size() == 1, "an object with one member");
  return child(value_->begin().value(), value_->begin().key());
}

Json Json::operator[](std::string_view key) const {
  expect(isObject(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) {
    fail("\"{}\" is missing{}", key, key_.empty() ? "" : fmt::format(" from \"{}\"", key_));
  }
  return child(found.value(), found.key());
}

std::optional<Json> Json::find(std::string_view key) const {
  expect(isObject(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return child(found.value(), found.key());
}

std::vector<Json> Json::itemsOf(std::string_view key) const {
  const std::optional<Json> member = find(key);
  return member ? member->items() : std::vector<Json>();
}

std::string Json::stringOr(std::string_view key, std::string_view fallback) const {
  const std::optional<Json> member = find(key);
  return member ? member->toString() : std::string(fallback);
}

std::string Json::dump() const { return spell(*value_); }

Json Json::child(const nlohmann::json& value, std::string_view key) const {
  return {std::shared_ptr<const nlohmann::json>(value_, &value), key};
}

void Json::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  fail("expected {}{} but found {:.60}", wanted, key_.empty() ? "" : fmt::format(" in \"{}\"", key_), dump());
}

std::string jsonString(std::string_view text) { return spell(text); }

std::string jsonFloat(double value) {
  if (std::isnan(value)) return "\"NaN\"";
  if (std::isinf(value)) return value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  return spell(value);
}

std::string jsonArray(const std::vector<std::string>& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string jsonObject(const JsonMembers& members) {
  return fmt::format("{{{}}}", fmt::join(spellMembers(members), ", "));
}

std::string jsonArrayBlock(const std::vector<std::string>& items) { return block('[', items, ']'); }

std::string jsonObjectBlock(const JsonMembers& members) { return block('{', spellMembers(members), '}'); }

}  // namespace ingot
