// Checked access to JSON that came from a file, and spelling of JSON values. The JSON library is slow to
// compile, so it stays behind this header.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

/// A value in a parsed document, which it keeps alive. Asking for the wrong type throws Error.
class Json {
 public:
  static constexpr int kMaxDepth = 256;
  static constexpr size_t kMaxBytes = size_t{1} << 29U;
  static constexpr size_t kMaxValues = size_t{1} << 25U;

  static Json parse(std::string_view text);

  bool isNull() const;
  bool isBool() const;
  bool isInt() const;
  bool isNumber() const;
  bool isString() const;
  bool isArray() const;
  bool isObject() const;

  bool toBool() const;
  int64_t toInt() const;
  /// Also takes the strings "Infinity", "-Infinity" and "NaN".
  double toDouble() const;
  const std::string& toString() const;
  std::vector<Json> items() const;
  /// Sorted by key.
  std::vector<Json> members() const;
  /// The member of an object that must have exactly one, as a tagged union does.
  Json onlyMember() const;
  Json operator[](std::string_view key) const;
  /// Nothing if the member is absent or null.
  std::optional<Json> find(std::string_view key) const;
  /// The items of an array member that may be absent.
  std::vector<Json> itemsOf(std::string_view key) const;
  /// A string member that may be absent.
  std::string stringOr(std::string_view key, std::string_view fallback = {}) const;

  /// The key of the nearest member that holds this value.
  std::string_view key() const { return key_; }
  std::string dump() const;

 private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string_view key)
      : value_(std::move(value)), key_(key) {}
  Json child(const nlohmann::json& value, std::string_view key) const;
  void expect(bool holds, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string_view key_;
};

/// Keys with values that are already spelled as JSON.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;

std::string jsonString(std::string_view text);
/// Always reads back as a float. Infinities and NaN become the strings that `Json::toDouble` takes.
std::string jsonFloat(double value);
inline std::string jsonBool(bool value) { return value ? "true" : "false"; }
std::string jsonArray(const std::vector<std::string>& items);
std::string jsonObject(const JsonMembers& members);
/// The same, with each item or member indented on a line of its own.
std::string jsonArrayBlock(const std::vector<std::string>& items);
std::string jsonObjectBlock(const JsonMembers& members);

}  // namespace ingot
