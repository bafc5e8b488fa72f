// The hash behind digests. Python's runtime extension builds this too, so it uses nothing else of Ingot's.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

/// XXH3, 128 bits. It tells contents apart, but is no defence against someone who wants a collision.
class Hasher {
 public:
  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  void addBytes(std::span<const std::byte> bytes);
  /// Adds the length first, so that neighbouring fields cannot run together.
  void addField(std::string_view text);
  /// 32 hexadecimal digits.
  std::string finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot
