// The bytes of a file, mapped where possible.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "ir/tensor/tensor.h"

namespace ingot {

/// A cheap handle. Writing to the bytes never changes the file, and writing to the file never changes the
/// bytes.
class InputFile {
 public:
  /// "-" is standard input.
  static InputFile open(const std::string& path);
  /// For bytes that will be written: a write to a mapping is lost if the file is replaced at that moment.
  static InputFile read(const std::string& path);
  /// Throws Error if the bytes of an open file were lost, as rt::MappedFile says they can be.
  static void requireAllIntact();
  static InputFile fromText(std::string name, std::string_view text);

  InputFile(std::string name, std::span<std::byte> bytes, std::shared_ptr<void> owner)
      : name_(std::move(name)), bytes_(bytes), owner_(std::move(owner)) {}

  /// For messages: the path, or "<stdin>".
  const std::string& name() const { return name_; }
  size_t size() const { return bytes_.size(); }
  std::span<std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

  /// Throws Error unless the range lies inside the file.
  InputFile slice(uint64_t offset, uint64_t size) const;
  /// Shares the bytes if they are aligned, and otherwise copies them.
  std::shared_ptr<Storage> toStorage(int64_t alignment) const;

 private:
  std::string name_;
  std::span<std::byte> bytes_;
  std::shared_ptr<void> owner_;
};

}  // namespace ingot
