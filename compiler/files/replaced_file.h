// Replacing a file so that it holds all of the old bytes or all of the new, even after a kill or a power cut.
// It needs only the standard library, so a loaded model can be saved without the compiler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ingot {

/// Writes to a temporary file beside the path, and renames that on `commit`. Failures throw
/// std::system_error.
class ReplacedFile {
 public:
  enum class Purpose : uint8_t {
    /// Keeps the old file's owner and permissions, and is on the disk once committed.
    Document,
    /// Is private, and may be damaged by a power cut.
    Cache,
  };

  explicit ReplacedFile(const std::string& path, Purpose purpose = Purpose::Document);
  ReplacedFile(const ReplacedFile&) = delete;
  ReplacedFile& operator=(const ReplacedFile&) = delete;
  /// Discards what was not committed.
  ~ReplacedFile();

  int descriptor() const { return descriptor_; }
  void commit();

 private:
  /// Tries names until `create` makes a file of one, unless the temporary file has a name already.
  void nameTemporary(const std::function<bool(const char* name)>& create);
  std::string folder() const;

  std::string destination_;
  Purpose purpose_;
  std::string temporary_;
  int descriptor_ = -1;
};

/// Throws std::system_error.
void writeAll(int descriptor, std::span<const std::byte> bytes);

}  // namespace ingot
