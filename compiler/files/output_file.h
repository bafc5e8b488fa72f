// Writing a file so that it appears whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

/// Writes to a temporary file beside `path` and renames it on `commit`, so readers of an older file of that
/// name are not disturbed. "-" (standard output), devices and pipes are written directly. Failures throw
/// Error.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Discards what was not committed.
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Writes zeros up to the next multiple of `alignment`.
  void padTo(uint64_t alignment);
  /// The number of bytes written so far.
  uint64_t size() const { return size_; }
  /// False for standard output, devices and pipes.
  bool isRegular() const { return !destination_.empty(); }
  void commit();

 private:
  [[noreturn]] void failToWrite() const;
  void openTemporary();
  /// Tries names until `create` makes a file of one, unless the temporary file has a name already.
  void nameTemporary(const std::function<bool(const char* name)>& create);

  std::string name_;
  std::string destination_;
  std::string temporary_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

void writeFile(const std::string& path, std::string_view text);

}  // namespace ingot
