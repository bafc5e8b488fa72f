// Writing a file so that it appears whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/files/replaced_file.h"

namespace ingot {

/// A ReplacedFile, except that "-" (standard output), devices and pipes are written directly. Failures throw
/// Error.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path,
                      ReplacedFile::Purpose purpose = ReplacedFile::Purpose::Document);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Discards what was not committed.
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// The number of bytes written so far.
  uint64_t size() const { return size_; }
  /// False for standard output, devices and pipes.
  bool isRegular() const { return replaced_.has_value(); }
  void commit();

 private:
  std::string name_;
  std::optional<ReplacedFile> replaced_;
  /// Open unless the file is regular.
  int direct_ = -1;
  uint64_t size_ = 0;
};

void writeFile(const std::string& path, std::string_view text);

}  // namespace ingot
